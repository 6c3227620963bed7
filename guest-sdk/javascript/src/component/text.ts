/** UTF-8 for QuickJS. Its URI functions do the work, since they are native and so cost little fuel. */

const CHUNK_BYTES = 8192;
const TAIL = "[\\x80-\\xbf]";
const START_OF_3 = `(?:\\xe0[\\xa0-\\xbf]|\\xed[\\x80-\\x9f]|[\\xe1-\\xec\\xee\\xef]${TAIL})`;
const START_OF_4 = `(?:\\xf0[\\x90-\\xbf]|\\xf4[\\x80-\\x8f]|[\\xf1-\\xf3]${TAIL})`;
/** A whole character in group 1, or else the bytes that one U+FFFD stands for. */
const SEQUENCE = new RegExp(
  `([\\xc2-\\xdf]${TAIL}|${START_OF_3}${TAIL}|${START_OF_4}${TAIL}{2})` +
    `|${START_OF_3}|${START_OF_4}${TAIL}?|[\\x80-\\xff]`,
  "g",
);

export class TextEncoder {
  readonly encoding = "utf-8";

  encode(text = ""): Uint8Array {
    const binary = unescape(encodeURIComponent(String(text).toWellFormed()));
    const bytes = new Uint8Array(binary.length);
    for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
    return bytes;
  }
}

export class TextDecoder {
  readonly encoding = "utf-8";
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;

  constructor(label = "utf-8", options: { fatal?: boolean; ignoreBOM?: boolean } = {}) {
    if (!/^utf-?8$/i.test(label))
      throw new RangeError(`a policy can decode only UTF-8, not ${label}`);
    this.fatal = options.fatal ?? false;
    this.ignoreBOM = options.ignoreBOM ?? false;
  }

  decode(input?: ArrayBuffer | ArrayBufferView, options?: { stream?: boolean }): string {
    if (options?.stream) throw new RangeError("a policy's TextDecoder cannot stream");
    if (input === undefined) return "";
    const bytes = ArrayBuffer.isView(input)
      ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength)
      : new Uint8Array(input);
    let binary = "";
    for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
      binary += Reflect.apply(
        String.fromCharCode,
        null,
        bytes.subarray(start, start + CHUNK_BYTES),
      );
    }
    const text = this.#fromBinary(binary);
    return !this.ignoreBOM && text.startsWith("\ufeff") ? text.slice(1) : text;
  }

  #fromBinary(binary: string): string {
    try {
      return decodeURIComponent(escape(binary));
    } catch {
      if (this.fatal) throw new TypeError("the bytes are not valid UTF-8");
      const mended = binary.replace(SEQUENCE, (_, whole?: string) => whole ?? "\xef\xbf\xbd");
      return decodeURIComponent(escape(mended));
    }
  }
}
