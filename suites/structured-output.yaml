# Can a model be trusted to return JSON? Flat fields, a closed set of labels, and nesting.
# yaml-language-server: $schema=../tui_eval/suite/suite.schema.json
repeats: 3
defaults:
  system: Reply with one JSON object and nothing else.
  params: {max_tokens: 200}
  repair: true
cases:
  - id: receipt
    group: flat
    prompt: |
      Give "shop" (string), "total" (number) and "paid" (boolean).
      Receipt from Alder Books: 19.99 in all, paid by card.
    schema:
      type: object
      required: [shop, total, paid]
      properties:
        shop: {type: string}
        total: {type: number, multipleOf: 0.01}
        paid: {type: boolean}
    expected: {shop: Alder Books, total: 19.99, paid: true}

  - id: contact
    group: flat
    prompt: |
      Give "email" (string) and "since" (a date as YYYY-MM-DD).
      Write to help@example.com; they have been a customer since 5 March 2024.
    schema:
      type: object
      required: [email, since]
      properties:
        email: {type: string, format: email}
        since: {type: string, format: date}
    expected: {email: help@example.com, since: 2024-03-05}

  - id: ticket
    group: enum
    dataset: tickets.csv
    prompt: |
      Give "category", which is one of "billing", "bug" and "other".
      Ticket: {{ text }}
    schema:
      type: object
      required: [category]
      properties:
        category: {type: string, enum: [billing, bug, other]}
    expected: {category: "{{ label }}"}

  - id: order
    group: nested
    prompt: |
      Give "customer" (an object with "name") and "line_items" (a list of objects with "product" and "quantity").
      Mei ordered 3 mugs and 1 kettle.
    schema: order.schema.json
    expected: {customer: {name: Mei}, line_items: [{quantity: 3}, {quantity: 1}]}
