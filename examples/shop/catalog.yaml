topics:
  - name: shop.in.orders.created
    purpose: Orders as the web shop places them
    owner: team-checkout
    source: web-shop
    target: fulfilment
    producers: [OrderService]
    schema_file: order.schema.json
    key: {field: orderId, rationale: one order's events stay in order}
    partitions: 3
    retention: 7d
    classification: confidential
    sensitive: [email]
    dlt_topic: shop.in.orders.created.dlt

  - name: shop.in.orders.held
    purpose: Large European orders, held for a fraud review
    owner: team-risk
    producers: [OrderService]
    schema_file: order.schema.json
    key: {field: orderId}
    retention: 30d
    classification: confidential
    sensitive: [email]

routes:
  - name: large-eu-orders
    owner: team-risk
    context: /orders/v1/{region}
    priority: 10
    when: {and: [{"==": [{var: params.region}, eu]}, {">": [{var: payload.amount}, 1000]}]}
    topic: shop.in.orders.held

  - name: orders
    owner: team-checkout
    context: /orders/v1/{region}
    topic: shop.in.orders.created

subscriptions:
  - name: big-orders
    description: An order of 500 or more was placed
    owner: team-sales
    topic: [shop.in.orders.created, shop.in.orders.held]
    filters:
      - when: {">=": [{var: payload.amount}, 500]}
    fields: [orderId, amount]
    message: "Order {orderId} for {amount}"
    channels:
      - room: sales

consumers:
  - name: Fulfilment
    owner: team-warehouse
    subscriptions:
      - topic: shop.in.orders.created
        fields: [orderId, items]

  - name: OrderAnalytics
    owner: team-data
    subscriptions:
      - topic: shop.in.orders.created
        fields: [orderId, amount]
