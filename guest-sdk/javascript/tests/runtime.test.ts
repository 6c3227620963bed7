import assert from "node:assert/strict";
import { test } from "node:test";
import * as node from "node:util";
import { TextDecoder, TextEncoder } from "../src/component/text.ts";
import { show } from "../src/console.ts";
import { seededRandom } from "../src/random.ts";

test("any bytes decode as they do in Node", () => {
  const edges = [0, 0x25, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbb, 0xbf, 0xc1, 0xc2, 0xe0, 0xe1];
  edges.push(0xed, 0xef, 0xf0, 0xf1, 0xf4, 0xf5);
  const random = seededRandom(1n);
  for (let round = 0; round < 20_000; round++) {
    const pick = () => edges[Math.floor(random() * edges.length)] ?? 0;
    const bytes = Uint8Array.from({ length: round % 7 }, pick);
    assert.equal(new TextDecoder().decode(bytes), new node.TextDecoder().decode(bytes), `${bytes}`);
  }
  assert.throws(() => new TextDecoder("utf-8", { fatal: true }).decode(Uint8Array.of(0xff)));
});

test("long text encodes as it does in Node, and comes back", () => {
  const text = "a%é€😀\ud800".repeat(5000);
  const bytes = new TextEncoder().encode(text);
  assert.deepEqual(bytes, new node.TextEncoder().encode(text));
  assert.equal(new TextDecoder().decode(bytes), text.toWellFormed());
});

test("the first random numbers of neighbouring seeds are spread evenly", () => {
  for (const shift of [0n, 32n]) {
    const firsts = Array.from({ length: 10_000 }, (_, seed) =>
      seededRandom(BigInt(seed) << shift)(),
    );
    for (let tenth = 0; tenth < 10; tenth++) {
      const count = firsts.filter((value) => Math.floor(value * 10) === tenth).length;
      assert.ok(count > 880 && count < 1120, `${count} in tenth ${tenth}`);
    }
  }
});

test("a cycle can be logged", () => {
  const loop: { next?: unknown } = {};
  loop.next = loop;
  assert.equal(show(loop), "{next: {next: {next: {next: ...}}}}");
});
