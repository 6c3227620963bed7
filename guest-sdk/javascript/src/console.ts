/** A `console` that writes to the decision's log. */

const MAX_DEPTH = 4;
const MAX_ITEMS = 100;

/** A value as one line. Its depth and lengths are cut, so a cycle ends too. */
export function show(value: unknown, depth = 0): string {
  if (typeof value === "string") return depth ? JSON.stringify(value) : value;
  if (typeof value === "function") return `[function ${value.name}]`;
  if (typeof value !== "object" || value === null || value instanceof Error) return String(value);
  if (value instanceof Date) return value.toJSON() ?? "Invalid Date";
  if (depth >= MAX_DEPTH) return "...";

  const list = <T>(items: T[], each: (item: T) => string): string =>
    items.slice(0, MAX_ITEMS).map(each).join(", ") + (items.length > MAX_ITEMS ? ", ..." : "");
  if (Array.isArray(value) || value instanceof Set) {
    return `[${list([...value], (item) => show(item, depth + 1))}]`;
  }
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  return `{${list(entries, ([key, item]) => `${String(key)}: ${show(item, depth + 1)}`)}}`;
}

function format(values: unknown[]): string {
  const [first, ...rest] = values;
  if (typeof first !== "string") return values.map((value) => show(value)).join(" ");
  if (rest.length === 0) return first;
  const filled = first.replace(/%[sdifoOj%]/g, (mark) => {
    if (mark === "%%") return "%";
    if (rest.length === 0) return mark;
    const value = rest.shift();
    return mark === "%i" ? String(Math.trunc(Number(value))) : show(value);
  });
  return [filled, ...rest.map((value) => show(value))].join(" ");
}

export function consoleTo(write: (line: string) => void): object {
  const log = (...values: unknown[]): void => write(format(values));
  const assert = (holds: unknown, ...values: unknown[]): void => {
    if (!holds) write(`Assertion failed: ${format(values)}`);
  };
  const methods = ["log", "info", "warn", "error", "debug", "trace", "dir", "table"];
  return { assert, ...Object.fromEntries(methods.map((name) => [name, log])) };
}
