// Numbers and names as people read them. Sizes and durations are spelt as in the terminal.

export const UNKNOWN = "–";
export const MIB = 2 ** 20;

const rounded = (number, places) => String(Number(number.toFixed(places)));
const orUnknown = (format) => (value) => (value == null ? UNKNOWN : format(value));

export const size = orUnknown((bytes) => {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  while (bytes >= 1024 && units.length > 1) {
    bytes /= 1024;
    units.shift();
  }
  return `${rounded(bytes, bytes < 100 ? 1 : 0)} ${units[0]}`;
});

export const duration = orUnknown((seconds) => {
  if (seconds < 1) return `${rounded(seconds * 1000, 0)} ms`;
  if (seconds < 120) return `${rounded(seconds, 1)} s`;
  if (seconds < 7200) return `${rounded(seconds / 60, 1)} min`;
  return seconds < 172800 ? `${rounded(seconds / 3600, 1)} h` : `${rounded(seconds / 86400, 1)} d`;
});

export const between = (from, to) => (from == null || to == null ? UNKNOWN : duration(Math.max(to - from, 0) / 1000));

// In whole units, for a time that is still growing.
export const age = (from, now) => (from != null && now - from < 1000 ? "0 s" : between(from, now).replace(/\.\d/, ""));

export const used = orUnknown((cores) => cores.toFixed(2));
export const cores = orUnknown((count) => `${rounded(count, 3)} ${count <= 1 ? "CPU" : "CPUs"}`);
export const percent = orUnknown((share) => (share > 0 && share < 1 ? "<1%" : `${Math.round(share)}%`));
export const count = orUnknown((number) => number.toLocaleString("en"));
export const counted = (number, noun, plural = `${noun}s`) => `${count(number)} ${number === 1 ? noun : plural}`;
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
export const date = (time) =>
  time && new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

// Control characters are spelt out, so that no name can hide, or turn the words around it backwards.
export const visible = (text) =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);

// A name that was inferred gets a question mark.
export const victim = (process) => process && visible(process.name) + (process.certain ? "" : "?");

export const outcome = ({ reason, exit_code }) => (exit_code == null ? reason : `${reason} ${exit_code}`);
