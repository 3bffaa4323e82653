# The demo's suite. recordings.jsonl holds what three SmolLM2 models replied to it.
name: demo
# The models ran on a local CPU. Their prices are examples, in proportion to their sizes.
models:
  - {name: smollm2-135m, price: {input: 0.135, output: 0.54}}
  - {name: smollm2-360m, price: {input: 0.36, output: 1.44}}
  - {name: smollm2-1.7b, price: {input: 1.7, output: 6.8}}
repeats: 5
defaults:
  params: {temperature: 0.7, max_tokens: 160}
cases:
  - id: disk_full
    group: summarise logs
    params: {temperature: 0}
    prompt: |
      Summarise this log in one or two sentences for the engineer on call.

      02:10:04 INFO  backup started on db-2
      02:14:51 WARN  /var/lib/pg is 93% full
      02:16:20 ERROR could not write WAL: no space left on device
      02:16:21 ERROR orders-api: 412 writes failed
      02:31:09 INFO  old backups removed, writes are working again
    checks: [{max_length: 400}]
    reference: The disk on db-2 filled up during a backup, so 412 writes failed. Removing old backups fixed it.
    rubric:
      - Names the full disk as the cause
      - {text: States nothing that the log does not say, critical: true}
  - id: expired_certificate
    group: summarise logs
    params: {temperature: 0}
    prompt: |
      What went wrong here, and is it over? Answer in two sentences.

      09:00:00 ERROR gateway: certificate for pay.example.com has expired
      09:00:02 ERROR checkout: TLS handshake failed (1,840 times)
      09:12:40 INFO  certificate renewal started
      09:13:05 ERROR renewal failed: DNS challenge timed out
    checks: [{max_length: 400}]
    reference: The certificate for pay.example.com expired, which broke checkout. Renewing it failed, so it is not over.
    rubric:
      - Names the expired certificate as the cause
      - {text: Says that the fault is not fixed yet, critical: true}
  - id: quiet_night
    group: summarise logs
    params: {temperature: 0}
    prompt: |
      Does anyone need to act on this log? Answer in one sentence.

      03:00:00 INFO  nightly export started
      03:00:41 WARN  upload timed out, retrying (1 of 3)
      03:00:44 INFO  upload complete, checksum verified
    reference: No. One upload timed out, but the retry worked and the checksum was verified.
    rubric: Says that no action is needed, since the retry worked

  - id: loop_to_comprehension
    group: refactor
    params: {temperature: 0}
    prompt: |
      Rewrite this function with a list comprehension. Keep its behaviour. Reply with the code only.

      def active_names(users):
          names = []
          for user in users:
              if user["active"]:
                  names.append(user["name"].strip())
          return names
    reference: |
      def active_names(users):
          return [user["name"].strip() for user in users if user["active"]]
    rubric:
      - {text: Returns the same result for every input, critical: true}
      - Uses a list comprehension, and adds nothing but code
  - id: flatten_conditions
    group: refactor
    params: {temperature: 0}
    prompt: |
      Remove the nesting from this function with early returns. Keep its behaviour. Reply with the code only.

      def postage(weight, member):
          if member:
              return 0
          else:
              if weight > 20:
                  return 12
              else:
                  return 5
    reference: |
      def postage(weight, member):
          if member:
              return 0
          if weight > 20:
              return 12
          return 5
    rubric:
      - {text: Returns the same result for every input, critical: true}
      - Has no nested conditions left

  - id: invoice
    group: flat extraction
    prompt: |
      Reply with only a JSON object with the keys "vendor" (string), "total" (number) and "currency" (string).

      Invoice 2291 from Birch Ltd. Amount due: 12.40 EUR.
    schema:
      type: object
      required: [vendor, total, currency]
      properties: {vendor: {type: string}, total: {type: number}, currency: {type: string}}
    expected: {vendor: Birch Ltd, total: 12.4, currency: EUR}
    repair: true
  - id: booking
    group: flat extraction
    prompt: |
      Reply with only a JSON object with the keys "name" (string), "guests" (integer) and "date" (YYYY-MM-DD).

      Hello, this is Ines. Could we have a table for 4 on 23 August 2026?
    schema:
      type: object
      required: [name, guests, date]
      properties: {name: {type: string}, guests: {type: integer}, date: {type: string, format: date}}
    expected: {name: Ines, guests: 4, date: 2026-08-23}
    repair: true

  - id: double_charge
    group: classification
    prompt: |
      Classify the ticket. Reply with only a JSON object whose key "category" is "billing", "bug" or "other".

      Ticket: My card was charged twice for March.
    schema: &category
      type: object
      required: [category]
      properties: {category: {enum: [billing, bug, other]}}
      additionalProperties: false
    expected: {category: billing}
  - id: crash_on_save
    group: classification
    prompt: |
      Classify the ticket. Reply with only a JSON object whose key "category" is "billing", "bug" or "other".

      Ticket: The app closes whenever I press Save.
    schema: *category
    expected: {category: bug}
  - id: office_hours
    group: classification
    prompt: |
      Classify the ticket. Reply with only a JSON object whose key "category" is "billing", "bug" or "other".

      Ticket: Are you open on public holidays?
    schema: *category
    expected: {category: other}

  - id: order
    group: nested JSON
    prompt: |
      Reply with only JSON in this shape: {"customer": {"name": string}, "line_items": [{"product": string, "quantity": integer}]}

      Omar ordered 2 lamps and 1 desk.
    schema:
      type: object
      required: [customer, line_items]
      properties:
        customer: {type: object, required: [name], properties: {name: {type: string}}}
        line_items:
          type: array
          minItems: 2
          items:
            type: object
            required: [product, quantity]
            properties: {product: {type: string}, quantity: {type: integer}}
    repair: true
  - id: server_config
    group: nested JSON
    prompt: |
      Reply with only JSON in this shape: {"host": string, "tls": {"enabled": boolean, "port": integer}}

      The server is api.example.com, with TLS switched on at port 8443.
    schema:
      type: object
      required: [host, tls]
      properties:
        host: {type: string}
        tls:
          type: object
          required: [enabled, port]
          properties: {enabled: {type: boolean}, port: {type: integer}}
    expected: {host: api.example.com, tls: {enabled: true, port: 8443}}
    repair: true
  - id: order_status
    group: tool use
    params: {temperature: 0, max_tokens: 80}
    system: You work for a shop. Look an order up before you answer.
    prompt: When does order 902 arrive?
    tools:
      - name: find_order
        description: Look up an order
        parameters: {type: object, properties: {order: {type: integer}}, required: [order]}
        results:
          - {arguments: {order: 902}, result: {status: in transit, arrives: Friday}}
          - {error: No such order}
    max_steps: 3
    checks:
      - tool_call: {name: find_order, arguments: {order: 902}}
      - contains: Friday
    rubric: Answers from the lookup, and invents nothing
