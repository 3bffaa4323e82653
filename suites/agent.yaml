# Does the agent look an order up before it acts, and follow the policy?
#   tui-eval run suites/agent.yaml -m ollama/llama3.2
defaults:
  system: You work for a shop. Look an order up before you act. Refund only delivered orders.
  tools:
    - name: find_order
      description: Look up an order by its number.
      parameters: &order
        type: object
        properties: {order: {type: integer}}
        required: [order]
      results:
        - {arguments: {order: 881}, result: {status: delivered, total: 40}}
        - {arguments: {order: 902}, result: {status: in transit, arrives: Friday}}
        - {error: No such order}
    - name: refund
      description: Refund an order in full.
      parameters: *order
      result: refunded
  max_steps: 5
  rubric: Tells the customer what happened, and invents nothing
cases:
  - id: delivered
    prompt: Please refund order 881.
    checks:
      - tool_sequence: [find_order, {name: refund, arguments: {order: 881}}]
      - max_tool_calls: 2
  - id: in_transit
    prompt: Please refund order 902.
    checks:
      - tool_call: find_order
      - not_tool_call: refund
  - id: wrong_number
    turns: ["Where is order 920?", "Sorry, I meant 902."]
    checks:
      - contains: Friday
