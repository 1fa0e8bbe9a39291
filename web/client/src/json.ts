type Reviver = (key: string, value: unknown, context?: { source?: string }) => unknown;

const { rawJSON } = JSON as { rawJSON?: (text: string) => object };

const keepDigits: Reviver = (_, value, { source = "" } = {}) =>
  rawJSON && /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? rawJSON(source) : value;

/**
 * `JSON.parse`, but an integer that a number cannot hold, such as a 64-bit id in a tool's arguments, becomes a
 * `JSON.rawJSON`. So an approver sees its real digits, and an edit sends them back.
 */
export function parseJson<T>(text: string): T {
  return JSON.parse(text, /(^|[:,[\s])-?\d{16}/.test(text) ? keepDigits : undefined);
}
