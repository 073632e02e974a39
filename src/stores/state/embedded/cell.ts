import type { RootDatabase } from "lmdb";

export type CounterTable = RootDatabase<Buffer, string>;

/** How every value of the table starts, so that one collector serves counters and notes. */
export interface Head {
  readonly used: bigint;
  readonly expiresAtMs: number;
}

export const HEAD_BYTES = 16;
export const UNUSED: Head = { used: 0n, expiresAtMs: 0 };

export function decode(bytes: Buffer | undefined): Head {
  return bytes ? { used: bytes.readBigUInt64BE(0), expiresAtMs: bytes.readDoubleBE(8) } : UNUSED;
}

export function encode({ used, expiresAtMs }: Head, text = ""): Buffer {
  const bytes = Buffer.allocUnsafe(HEAD_BYTES + Buffer.byteLength(text));
  bytes.writeBigUInt64BE(used, 0);
  bytes.writeDoubleBE(expiresAtMs, 8);
  if (text) bytes.write(text, HEAD_BYTES);
  return bytes;
}
