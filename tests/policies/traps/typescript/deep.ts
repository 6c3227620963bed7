// Types take up lines here and none in the bundle, so only a source map gives the right one.

interface Order {
  size: number;
}

export function reject(order: Order): never {
  throw new RangeError(`too large: ${order.size}`);
}
