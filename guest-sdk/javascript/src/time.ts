/** Every duration is a number of milliseconds, like the difference between two dates. */
export type Milliseconds = number;

export const seconds = (count: number): Milliseconds => count * 1000;
export const minutes = (count: number): Milliseconds => count * 60_000;
export const hours = (count: number): Milliseconds => count * 3_600_000;
export const days = (count: number): Milliseconds => count * 86_400_000;

const EARLIEST_DATE = -8.64e15;

/** The time `period` before `now`. `Infinity` gives the earliest date there is. */
export function before(now: Date, period: Milliseconds): Date {
  if (typeof period !== "number" || Number.isNaN(period)) {
    throw new TypeError(`a period must be a number of milliseconds, not ${String(period)}`);
  }
  return new Date(Math.max(now.getTime() - period, EARLIEST_DATE));
}

/** A stand-in for `Date` that reads the present from `now`. */
export function dateWithClock(now: () => number): DateConstructor {
  return new Proxy(Date, {
    get: (real, key) => (key === "now" ? now : Reflect.get(real, key)),
    apply: (real) => new real(now()).toString(),
    construct: (real, given, kind) => Reflect.construct(real, given.length ? given : [now()], kind),
  });
}
