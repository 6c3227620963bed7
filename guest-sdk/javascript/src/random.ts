const WARM_UP_ROUNDS = 15;

/** A stand-in for `Math.random`: Chris Doty-Humphrey's sfc32, from all 64 bits of the seed. */
export function seededRandom(seed: bigint): () => number {
  let a = 0;
  let b = Number(BigInt.asIntN(32, seed));
  let c = Number(BigInt.asIntN(32, seed >> 32n));
  let counter = 1;
  const next = (): number => {
    const result = (a + b + counter++) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + result) | 0;
    return result >>> 0;
  };
  // Seeds that differ in one bit must not begin alike.
  for (let round = 0; round < WARM_UP_ROUNDS; round++) next();
  return () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
}
