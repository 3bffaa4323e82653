# Check it with `tui-eval validate FILE`, then run it with `tui-eval run FILE`.
# To start from your own spreadsheet, conversations or promptfoo config: `tui-eval init NEW_FILE --from SOURCE`.
models:
  - ollama/llama3.2                  # provider/model; the key comes from the provider's usual variable
  # - {name: ours, model: qwen3-8b, base_url: "http://localhost:8000/v1"}
repeats: 3                           # calls per case and model
cases:
  - id: refund_answer
    prompt: A customer was charged twice. Write a reply of two or three sentences.
    rubric:                          # you grade each item 0, 1 or 2
      - Apologises once and gives the next step
      - {text: Promises no date, critical: true}   # a 0 here makes the reply score 0

  - id: invoice
    prompt: "Reply with only a JSON object with vendor and total: Birch Ltd, 12.40 EUR"
    schema:                          # checked for you
      type: object
      required: [vendor, total]
      properties: {vendor: {type: string}, total: {type: number}}
    expected: {vendor: Birch Ltd, total: 12.4}

  - id: capital
    prompt: What is the capital of Portugal? Answer in one word.
    checks:
      - contains: Lisbon
      - max_length: 20
