"""Sample file contents, as other programs write them."""

import csv
import io

# For each legacy encoding, a sentence in a language that it is used for.
SENTENCES = {
    "gbk": "我的订单还没有到，请问什么时候可以发货？我想申请退款。",
    "big5": "我的訂單還沒有到，請問什麼時候可以出貨？我想申請退款。",
    "euc-kr": "주문한 상품이 아직 도착하지 않았습니다. 환불을 받고 싶습니다.",
    "cp932": "注文した商品がまだ届いていません。返金をお願いします。",
    "cp1250": "Moja przesyłka jeszcze nie dotarła. Proszę o zwrot pieniędzy, dziękuję.",
    "cp1251": "Мой заказ ещё не пришёл. Пожалуйста, верните деньги.",
    "cp1252": "Ma commande n’est pas arrivée à Orléans. Où est mon colis, très cher ?",
}


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()
