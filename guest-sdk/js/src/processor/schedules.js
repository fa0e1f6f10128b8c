// Tells weir when to run a processor's schedules.

/** @import * as api from "../../types/index.js" */
/** @import * as wit from "../../types/wit.js" */

/** @type {Record<string, number>} */
const UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** @param {unknown} duration */
function milliseconds(duration) {
  const parts = typeof duration === "string" && /^(\d+)(ms|[smhd])$/.exec(duration);
  return parts ? Number(parts[1]) * UNITS[parts[2]] : duration;
}

/** @param {api.Processor} processor @param {unknown} settings @returns {wit.Schedule[]} */
export function describeSchedules({ schedules = {} }, settings) {
  return Object.entries(schedules).map(([name, { every, wallClock }]) => {
    const duration = typeof every === "function" ? every(settings) : every;
    const interval = milliseconds(duration);
    if (typeof interval !== "number" || !Number.isSafeInteger(interval) || interval < 1) {
      throw new RangeError(
        `the schedule \`${name}\` cannot run every ${duration}; give milliseconds, or such as "10s"`,
      );
    }
    return { name, intervalMs: BigInt(interval), wallClock: Boolean(wallClock) };
  });
}
