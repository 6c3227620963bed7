/**
 * A failure that the policy foresaw. It is a fault of kind `error` with this message alone, where
 * anything else that is thrown is a `panic` with its file and line.
 */
export class PolicyError extends Error {
  override name = "PolicyError";
}
