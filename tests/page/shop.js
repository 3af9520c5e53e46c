// The catalog that the tests share.

export const MARKUP = '<script>alert(1)</script><img src=x onerror=alert(2)>';
export const [ORDERS, HELD, REVENUE] = ['shop.in.orders.created', 'shop.in.orders.held', 'shop.out.finance.revenue'];
export const PANELS = [
  'Overview',
  'Topics',
  'Routes',
  'Subscriptions',
  'Outbox',
  'Dead letters',
  'Live tail',
  'Lineage',
];

const properties = {
  orderId: { type: 'string' },
  amount: { type: 'number' },
  email: { type: 'string' },
  note: { type: 'string' },
};
const topic = (name, more) => ({
  name,
  owner: 'team-shop',
  retention: '1d',
  schema: { type: 'object', required: ['orderId', 'amount'], properties },
  ...more,
});

export const orders = { name: 'orders', owner: 'team-shop', context: '/orders', topic: ORDERS };

export const shop = {
  topics: [
    topic(ORDERS, { purpose: MARKUP, partitions: 3, key: { field: 'orderId' }, sensitive: ['email'] }),
    topic(HELD),
    topic(REVENUE),
  ],
  routes: [
    orders,
    { ...orders, name: 'large', priority: 5, when: { '>': [{ var: 'payload.amount' }, 1000] }, topic: HELD },
  ],
  subscriptions: [
    {
      name: 'revenue-feed',
      owner: 'team-finance',
      topic: ORDERS,
      fields: ['orderId', 'amount'],
      channels: [{ topic: REVENUE }],
    },
    {
      name: 'desk',
      owner: 'team-shop',
      topic: ORDERS,
      fields: ['orderId'],
      channels: [{ room: 'desk' }, { queue: 'desk' }],
    },
  ],
  consumers: [
    { name: 'Ledger', owner: 'team-books', subscriptions: [{ topic: REVENUE, fields: ['amount'] }] },
    { name: 'Mailer', owner: 'team-crm', subscriptions: [{ topic: ORDERS, fields: ['email'] }] },
  ],
};
