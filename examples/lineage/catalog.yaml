events:
  - name: OrderPlaced
    topic: orders
    producer: Checkout
    fields:
      - {name: orderId, type: string, required: true}
      - {name: amount, type: number, required: true}
      - {name: country, type: string}
      - {name: couponCode, type: string}
      - {name: "items[].sku", type: string}
      - {name: "items[].quantity", type: int}

consumers:
  # invoicing.py also reads `country`. Its samples, or `contract-test --probe`, bring that to light.
  - name: Invoicing
    owner: team-finance
    subscriptions:
      - topic: orders
        fields: [orderId, amount, "items[].sku"]
