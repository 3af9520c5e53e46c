# Request and reply, and callbacks, with responder.py as the service behind them.
#
#   waybill apply examples/responder/catalog.yaml
#   python3 examples/responder/responder.py localhost:9092
#   echo '{"sku": "bolt", "quantity": 3}' | waybill send /quotes/v1

topics:
  - name: shop.command.pricing.quote
    purpose: Requests for a price
    owner: team-pricing
    schema:
      type: object
      required: [sku, quantity]
      properties:
        sku: {type: string}
        quantity: {type: integer, minimum: 1}
    partitions: 3
    retention: 1h

  - name: shop.command.pricing.quote.reply
    purpose: Prices, or the reason why there is none
    owner: team-pricing
    schema:
      type: object
      properties:
        sku: {type: string}
        quantity: {type: integer}
        totalCents: {type: integer}
        error: {type: string}
    partitions: 3
    retention: 1h

routes:
  - name: quotes
    owner: team-pricing
    context: /quotes/v1
    topic: shop.command.pricing.quote
    flow: request_reply
    reply_topic: shop.command.pricing.quote.reply
    timeout: 10s
    # A caller that adds a `callbackUrl` gets 202 at once, and the price later.
    callback:
      allow: [https://shop.example/quotes/]
      timeout: 5m

consumers:
  - name: Pricing
    owner: team-pricing
    subscriptions:
      - topic: shop.command.pricing.quote
        fields: [sku, quantity]
