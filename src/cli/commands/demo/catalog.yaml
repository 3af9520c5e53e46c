topics:
  - name: shop.in.orders.created
    purpose: Orders as the web shop places them
    owner: team-checkout
    producers: [OrderService]
    retention: 1h
    partitions: 3
    classification: confidential
    sensitive: [customer.email]
    key: {field: orderId, rationale: one order's events stay in order}
    schema: &order
      type: object
      required: [orderId, amount, currency]
      properties:
        orderId: {type: string}
        amount: {type: number, minimum: 0}
        currency: {enum: [EUR, USD]}
        status: {type: string}
        couponCode: {type: string}
        customer: {type: object, properties: {id: {type: string}, email: {type: string}}}
        items:
          type: array
          items: {type: object, required: [sku], properties: {sku: {type: string}, quantity: {type: integer}}}
  - name: shop.in.orders.held
    purpose: Large European orders, held for a fraud review
    owner: team-risk
    producers: [OrderService]
    retention: 1h
    classification: confidential
    sensitive: [customer.email]
    key: {field: orderId}
    schema: *order
  - name: shop.event.payments.taken
    purpose: What the payment provider decided
    owner: team-payments
    producers: [PaymentService]
    retention: 1h
    partitions: 3
    classification: restricted
    sensitive: [ipAddress]
    key: {field: orderId}
    schema:
      type: object
      required: [orderId, paymentId, amount]
      properties:
        orderId: {type: string}
        paymentId: {type: string}
        amount: {type: number}
        status: {enum: [taken, declined]}
        ipAddress: {type: string}
  - name: shop.out.finance.revenue
    purpose: Order totals, without customers
    owner: team-finance
    retention: 1h
    key: {field: orderId}
    schema:
      type: object
      properties: {orderId: {type: string}, amount: {type: number}, currency: {type: string}}
  - name: shop.command.stock.check
    purpose: Questions to the warehouse
    owner: team-warehouse
    retention: 10m
    key: {from: params.sku}
    schema: {type: object}
  - name: shop.command.stock.check.reply
    purpose: The warehouse's answers
    owner: team-warehouse
    producers: [Warehouse]
    retention: 10m
    schema: {type: object, properties: {sku: {type: string}, inStock: {type: integer}}}
  - name: plant.event.devices.changed
    purpose: The state of the plant's devices and servers
    owner: team-ops
    producers: [PlantGateway]
    retention: 1h
    format: change
    remember: true
    schema:
      type: object
      properties: {status: {enum: [online, offline]}, site: {type: string}, temperature: {type: number}}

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
  - name: payments
    owner: team-payments
    context: /payments/v1
    topic: shop.event.payments.taken
  - name: stock-check
    owner: team-warehouse
    context: /stock/v1/{sku}
    method: GET
    flow: request_reply
    topic: shop.command.stock.check
    reply_topic: shop.command.stock.check.reply
    timeout: 2s
  - name: plant-changes
    owner: team-ops
    context: /plant/v1/changes
    topic: plant.event.devices.changed

subscriptions:
  - name: device-offline
    description: A device in the north hall went offline
    owner: team-ops
    topic: plant.event.devices.changed
    filters:
      - {entity_type: Device, property_filter: {site: north}, property_changes: {status: {from: online, to: offline}}}
    fields: [status, site]
    debounce: 2s
    message: "{entity_id} is {status}"
    channels: [room: ops-dashboard, queue: maintenance]
  - name: cpu-high
    description: A server's CPU crossed 90%
    owner: team-ops
    topic: plant.event.devices.changed
    filters:
      - {event_type: METRIC_THRESHOLD, entity_type: Server, metric_name: cpu, threshold: {operator: ">", value: 90}}
    fields: []
    cooldown: 1m
    message: "{entity_id} is at {metric_value}% CPU"
    channels: [room: ops-dashboard]
  - name: declined-payments
    description: Payments that were declined
    owner: team-payments
    topic: shop.event.payments.taken
    filters: [property_filter: {status: declined}]
    fields: [orderId, amount]
    channels: [room: payments-desk]
  - name: revenue-feed
    description: Order totals for finance
    owner: team-finance
    topic: shop.in.orders.created
    fields: [orderId, amount, currency]
    channels: [topic: shop.out.finance.revenue]

consumers:
  - name: OrderAnalytics
    owner: team-data
    subscriptions: [{topic: shop.in.orders.created, fields: [orderId, amount, currency]}]
  - name: OrderNotifier
    owner: team-crm
    subscriptions: [{topic: shop.in.orders.created, fields: [orderId, status, customer.email]}]
  - name: Fulfilment
    owner: team-warehouse
    subscriptions: [{topic: shop.in.orders.created, fields: [orderId, items]}]
  - name: FraudReview
    owner: team-risk
    subscriptions:
      - {topic: shop.in.orders.held, fields: [orderId, amount, customer.id]}
      - {topic: shop.event.payments.taken, fields: [orderId, ipAddress]}
  - name: Ledger
    owner: team-finance
    subscriptions: [{topic: shop.out.finance.revenue, fields: [amount, currency]}]
