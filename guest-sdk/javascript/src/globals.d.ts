/** What the SDK adds to the language's own globals. These merge with Node's types in tests. */

interface Console {
  log(...values: unknown[]): void;
  info(...values: unknown[]): void;
  warn(...values: unknown[]): void;
  error(...values: unknown[]): void;
  debug(...values: unknown[]): void;
  assert(holds: unknown, ...values: unknown[]): void;
}

declare var console: Console;
declare var TextEncoder: typeof import("./component/text.ts").TextEncoder;
declare var TextDecoder: typeof import("./component/text.ts").TextDecoder;
