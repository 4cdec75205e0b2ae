// Unpacks the data that page_data.c, recent.c and timeline.c write.

// These notices say that packets or flows are missing from the counts.
const LOSSES = new Set(["drops", "input", "store", "undecoded", "snap-length", "no-samples", "interrupted"]);

const isLoss = (notice) => LOSSES.has(notice.code);
const overlaps = (a, b) => a.start < b.end && b.start < a.end;

// Intervals without samples are missing only from the figures that come from samples.
const isLowerBound = (row, isFromSamples) =>
  row.dropped > 0 || row.notices.some((notice) => isLoss(notice) && (isFromSamples || notice.code !== "no-samples"));

// A step lasts from `start` to `end`. Its figures are those of the one interval that begins at `time`.
function unpackSteps({ steps, addresses }) {
  let end = 0;
  return steps.map((packed) => {
    const [gap, length, intervals, offset, counted, packets, bytes, dropped] = packed;
    const start = end + gap;
    end = start + length;

    const rate = (amount) => (amount === null ? null : (amount * SECOND) / Math.max(counted, 1));
    const withCount = (object, field, at) => {
      object[field] = packed[at];
      object[field + "_low"] = packed[at] - packed[at + 1];
      object[field + "_high"] = packed[at] + packed[at + 2];
      return object;
    };
    const host = (at) => (packed[at] === null ? null : withCount({ address: addresses[packed[at]] }, "flows", at + 1));
    const step = {
      start, end, intervals, time: start + offset, counted, packets, bytes, dropped,
      packet_rate: rate(packets), bit_rate: rate(bytes && 8 * bytes), drop_rate: rate(dropped),
      top_source: host(17), top_destination: host(21),
    };
    ["flows", "sources", "destinations"].forEach((field, i) => withCount(step, field, 8 + 3 * i));
    return step;
  });
}

const unpack = (data) => ({
  ...data,
  notices: data.notices ?? [],
  steps: unpackSteps(data),
  incidents: data.incidents
    .map((incident) => ({ ...incident, start: Date.parse(incident.start), end: Date.parse(incident.end) }))
    .sort((a, b) => a.start - b.start),
});
