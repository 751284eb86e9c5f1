// Reads table panels and Prometheus's answers to their queries, and prints the tables that Grafana's own code makes.
require("global-jsdom/register");
const grafana = require("@grafana/data");
const { lastValueFrom } = require("rxjs");

grafana.standardTransformersRegistry.setInit(() =>
  ["merge", "organize"].map((id) => {
    const transformer = Object.values(grafana.standardTransformers).find((each) => each.id === id);
    return { id, name: id, transformation: () => Promise.resolve(transformer) };
  }),
);
// Grafana's server registers these with their editors.
const fieldConfigRegistry = new grafana.FieldConfigOptionsRegistry(() =>
  ["unit", "noValue", "links", "custom.hidden"].map((id) => ({
    id,
    name: id,
    path: id.replace("custom.", ""),
    isCustom: id.startsWith("custom."),
    process: (value) => value,
    shouldApply: () => true,
  })),
);

// As the Prometheus data source shapes an instant answer in the table format.
function frame(rows, refId, isOnlyQuery) {
  const labels = [...new Set(rows.flatMap(([each]) => Object.keys(each)))].sort();
  const fields = [
    { name: "Time", type: "time", values: rows.map(() => 0) },
    ...labels.map((name) => ({ name, type: "string", values: rows.map(([each]) => each[name] ?? "") })),
    { name: isOnlyQuery ? "Value" : `Value #${refId}`, type: "number", values: rows.map(([, value]) => value) },
  ];
  return grafana.toDataFrame({ refId, fields: rows.length ? fields : [] });
}

// Only the row's own fields are filled in. The dashboard's variables belong to the server's code.
function replaceVariables(text, scoped) {
  const { frame, rowIndex } = scoped?.__dataContext?.value ?? {};
  return text.replace(/\$\{__data\.fields\.(\w+):percentencode\}/g, (_, name) =>
    encodeURIComponent(grafana.getFieldDisplayValuesProxy({ frame, rowIndex })[name].text),
  );
}

async function table({ panel, answers }) {
  const frames = panel.targets.map((target, n) => frame(answers[n], target.refId, answers.length === 1));
  const data = await lastValueFrom(grafana.transformDataFrame(panel.transformations, frames));
  const theme = grafana.createTheme();
  const options = { data, fieldConfig: panel.fieldConfig, fieldConfigRegistry, replaceVariables, theme };
  return grafana.applyFieldOverrides(options).map((shown) =>
    shown.fields
      .filter((field) => !field.config.custom?.hidden)
      .map((field) => ({
        title: grafana.getFieldDisplayName(field, shown),
        cells: field.values.map((value) => grafana.formattedValueToString(field.display(value))),
        links: field.values.flatMap((_, row) => field.getLinks({ valueRowIndex: row }).map((link) => link.href)),
      })),
  );
}

Promise.all(JSON.parse(require("fs").readFileSync(process.argv[2], "utf8")).map(table)).then((tables) =>
  process.stdout.write(JSON.stringify(tables), () => process.exit()),
);
