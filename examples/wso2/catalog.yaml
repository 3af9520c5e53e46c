# What stands behind the gateway. Each application's `consumerId` is its name in WSO2.
# This example was not run against WSO2 itself: the tests send assertions in its documented forms.

topics:
  - name: erp.in.invoices.received
    purpose: Invoices that partners send through the gateway
    owner: team-finance
    schema:
      type: object
      required: [invoiceId, amount]
      properties:
        invoiceId: {type: string}
        amount: {type: number}
    key: {from: consumerId, rationale: one partner's invoices stay in order}
    retention: 30d

routes:
  - name: invoices
    owner: team-finance
    context: /invoices/v1
    topic: erp.in.invoices.received
