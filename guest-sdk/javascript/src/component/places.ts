/** Turns positions in the bundle into the author's files and lines. Only a fault pays for it. */

/** JSON that the build writes on the bundle's first line; see `placesOf` in tools/build.mjs. */
declare const TRIMTAB_PLACES: string;

interface Places {
  files: string[];
  /** For each line of the bundle, in order of column. The SDK's own code has no file. */
  lines: [column: number, file: number, line: number][][];
}

export interface Frame {
  readonly name: string;
  /** Such as `policy.ts:12`. */
  readonly place: string;
  readonly inLibrary: boolean;
}

const FRAME = /at (.*) \([^()]*trimtab-bundle\.js:(\d+):(\d+)\)/g;

let places: Places | undefined;

/** The frames outside the SDK, innermost first. */
export function framesOf(error: Error): Frame[] {
  places ??= JSON.parse(TRIMTAB_PLACES) as Places;
  const { files, lines } = places;
  return [...String(error.stack).matchAll(FRAME)].flatMap(([, name = "", line, column]) => {
    const spans = lines[Number(line) - 1] ?? [];
    const span = spans.findLast(([start]) => start < Number(column)) ?? spans[0];
    const file = span && files[span[1]];
    if (!span || !file) return [];
    return [{ name, place: `${file}:${span[2]}`, inLibrary: file.includes("node_modules/") }];
  });
}
