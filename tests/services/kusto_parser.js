// Microsoft's KQL parser as a line server: reads {text, tables} and answers {kind, errors, columns}.
// A query is bound against the tables, so unknown columns and wrong types are errors too.
const folder = process.argv[2];
require(`${folder}/bridge.min.js`);
require(`${folder}/Kusto.Language.Bridge.min.js`);
const { GlobalState, KustoCode, Symbols, Syntax } = Kusto.Language;

const items = (list) => Bridge.toArray(list);

function database(tables) {
  const column = ([name, type]) => new Symbols.ColumnSymbol(name, Symbols.ScalarTypes.GetSymbol(type));
  const table = ([name, columns]) => new Symbols.TableSymbol.$ctor4(name, Object.entries(columns).map(column));
  return new Symbols.DatabaseSymbol.ctor("perf", Object.entries(tables).map(table));
}

function check({ text, tables }) {
  const code = KustoCode.ParseAndAnalyze(text, GlobalState.Default.WithDatabase(database(tables)));
  const commands = items(code.Syntax.GetDescendants(Syntax.Command));
  return {
    kind: code.Kind === "Query" ? "Query" : commands.map((command) => command.CommandKind ?? "Unknown").join("+"),
    errors: items(code.GetDiagnostics()).map((d) => `${d.Code} ${d.Message} at: ${text.substr(d.Start, 40)}`),
    columns: items(code.ResultType?.Columns ?? []).map((column) => [column.Name, column.Type.Name]),
  };
}

require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => console.log(JSON.stringify(check(JSON.parse(line)))));
