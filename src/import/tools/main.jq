# Gives each piece of the file to the tool that wrote it, and reports what is left out.

def tool_of_fields:
  if has_all(["n_threads", "model_type", "avg_ts", "n_prompt", "n_gen"]) then "llama-bench"
  elif has_all(["pp", "tg", "t_pp", "speed_pp", "t_tg", "speed_tg"]) then (if has("pl") then "llama-batched-bench" else "llama-sweep-bench" end)
  elif has_all(["latency_mode", "benchmarks"]) then "llama-benchy"
  elif has_all(["completed", "request_throughput", "total_output_tokens_retokenized"]) then "SGLang bench_serving"
  elif has_all(["model_id", "num_prompts", "completed", "request_throughput"]) then "vllm bench serve"
  elif has_all(["aiperf_version"]) or has_all(["input_config", "was_cancelled"]) then "AIPerf"
  elif has_all(["metrics", "metadata"]) and (.metadata | has_all(["benchmark_phase", "request_start_ns"])) then "AIPerf"
  elif has_all(["benchmarks"]) and any(.benchmarks | arrays[] | objects | .metrics; has_all(["requests_per_second", "time_to_first_token_ms"])) then "guidellm"
  elif has_all(["results_num_requests_started", "mean_input_tokens"]) or has_all(["error_code", "number_input_tokens", "ttft_s"]) then "llmperf"
  else null end;

def tool_of_table:
  (.titles | map({key: ., value: true}) | from_entries)
  | if has_all(["test_name", "est_ppt_mean"]) or has_all(["test_name", "peak_ts_mean"])
       or has_all(["test", "est_ppt (ms)"]) or has_all(["test", "peak t/s"]) then "llama-benchy"
    elif has_all(["test", "t/s"]) then "llama-bench"
    elif has_all(["PP", "TG", "N_KV", "S_PP t/s", "S_TG t/s"]) then (if has("B") then "llama-batched-bench" else "llama-sweep-bench" end)
    elif has_all(["Metric", "avg", "min", "max"]) and (has("Endpoint") | not) or has_all(["Metric", "Value"]) then "AIPerf"
    elif tool_of_fields == "llama-bench" then "llama-bench"
    else null end;

# A harness may keep a tool's results in a field of its own record, whose other fields say what sets them apart.
def json_pieces:
  .line as $line | [.json | if type == "array" then .[] else . end] | to_entries[] | (.key + 1) as $number | .value
  | {kind: "JSON", line: $line, place: (if $number == 1 then "\($line)" else "\($line), record \($number)" end)} as $piece
  | tool_of_fields as $tool
  | if $tool then $piece + {tool: $tool, record: .}
    else [objects | to_entries[] | .key as $field | .value | if type == "array" then to_entries[] else {key: 0, value: .} end
           | select(.value | type == "object") | {tool: (.value | tool_of_fields), record: .value, nested: true, field: $field, index: .key}]
      | if any(.[]; .tool) | not then $piece
        # An array is one run of llama-bench and its kin, and several runs of any other tool.
        else .[] | $piece + . + {place: "\($piece.place), \(.field)\(if .index > 0 and (.tool // "" | test("^llama-.*bench$") | not) then " \(.index + 1)" else "" end)"} end end;

# Editors change the case of titles. The tools write all in lower case but these.
def usual_title:
  ascii_downcase as $title
  | first("PP", "TG", "B", "N_KV", "T_PP s", "S_PP t/s", "T_TG s", "S_TG t/s", "T s", "S t/s", "Metric", "Value", "Endpoint"
          | select(ascii_downcase == $title)) // $title;
def with_usual_titles:
  ([.titles[] | {key: ., value: usual_title} | select(.key != .value)] | from_entries) as $names
  | if $names == {} then . else .titles |= map($names[.] // .) | .rows |= map(if .cells then .cells |= rename($names) else . end) end;

def table_piece:
  {kind: (if .csv then "CSV" else "Markdown" end), line, table: (.csv // .markdown | with_usual_titles)} | select(.table.rows != [])
  | .tool = (.table | tool_of_table)
  # Its titles alone are too common to show that AIPerf wrote it.
  | if .tool == "AIPerf" and (any(sound_rows.cells.Metric | strings; test("^(Request (Count|Latency)|Time to First Token)")) | not)
    then .tool = null else . end;

# A printed summary is a run of `Title: value` lines. What is printed before it says how the client was called.
def printed_pieces:
  [.[] | select(.text) | .line as $first | .text | to_entries[] | select(.value != "") | {line: ($first + .key), text: .value}] as $lines
  | [range($lines | length) | select($lines[.].text | contains("Serving Benchmark Result") or startswith("total duration:"))] as $starts
  | range($starts | length) as $number | $starts[$number] as $start
  | ($lines[$start].text | startswith("total duration:")) as $ollama
  | $lines[(if $ollama then $start else $start + 1 end):$starts[$number + 1]][:100] as $following
  | (first(range($following | length) | select($following[.].text | test("^-+[A-Za-z ]|^[A-Za-z][^:]*: +\\S") | not)) // null) as $length
  | [$lines[(if $number == 0 then 0 else $starts[$number - 1] end):$start][].text] as $before
  | {kind: "text", line: $lines[$start].line, before: $before,
     fields: ([$following[:$length][].text | capture("^(?<key>[A-Za-z][^:]*): +(?<value>\\S.*)$")] | from_entries),
     # Of several commands, any may be this summary's. The client's own list of arguments comes right before its run.
     arguments: ([$before[] | select(contains("Namespace(") or contains("Args("))][-1:]
       | if . != [] then . else [$before[] | select(contains(" --") and test("bench[ _]serv|benchmark_serving"))] | if length == 1 then . else [] end end),
     cut_short: ($length == null and ($ollama | not))}
  | .tool = (if $ollama then (if .fields | has("eval rate") then "ollama run" else null end)
             elif .fields | has("Successful requests") | not then null
             elif .fields | has("Backend") or has("Total generated tokens (retokenized)") then "SGLang bench_serving"
             else "vllm bench serve" end);

def rows_of($tool):
  if $tool == "llama-bench" then llama_bench
  elif $tool == "llama-benchy" then llama_benchy
  elif $tool == "vllm bench serve" then vllm_bench
  elif $tool == "SGLang bench_serving" then sglang_bench
  elif $tool == "AIPerf" then aiperf
  elif $tool == "guidellm" then guidellm
  elif $tool == "llmperf" then llmperf
  elif $tool == "ollama run" then ollama_run
  else llama_steps end;

def on_lines($what):
  unique | select(. != [])
  | left_out("\($what), on line\(if length > 1 then "s" else "" end) \(.[:10] | map(tostring) | join(", "))\(if length > 10 then " and \(length - 10) more" else "" end)");

. as $file
| [(.[] | select(has("json")) | json_pieces), (.[] | select(.csv // .markdown) | table_piece), printed_pieces] as $pieces
| ($pieces | map(select(.tool))) as $known | ($known | map(.kind) | unique) as $kinds
| if $known == [] then
    select(any($file[].text | arrays[]; startswith("INSERT INTO ") and contains("avg_ts")))
    | error("it is the SQL of llama-bench, which is not read; run llama-bench with `-o json`")
  else
    # Damage to the kind of data that holds the results may have cost some. In a thread it is only someone's snippet.
    ($file[] | (select($kinds == ["JSON"] and .["bad-json"]) | error("line \(.line): \(.["bad-json"])")),
               (select($kinds == ["CSV"]) | .["bad-csv"] | values | error)),
    ($known[] | (.table.rows[]?["cut-short"] | values | error),
                (select(.cut_short) | error("line \(.line): the summary lacks its closing line; is the file cut short?"))),
    ($known | group_by(.tool) | sort_by(.[0].line)[] | .[0].tool as $tool | rows_of($tool) | .tool = $tool),
    ($known[].table.rows[]?.damage | values | left_out(.)),
    ([$pieces[] | select(.tool == null and .kind == "JSON") | .line] | on_lines("JSON of no known tool")),
    ([$pieces[] | select(.tool == null and (.kind == "Markdown" or (.kind == "CSV" and $kinds == ["CSV"]))) | .line]
      | on_lines("tables of no known tool")),
    ([$pieces[] | select(.tool == null and .kind == "text") | .line] | on_lines("summaries that lack their figures")),
    ([$file[] | select(.["bad-json"]) | .line] | on_lines("text that is not valid JSON")),
    ([$file[] | select(.text) | .line as $first | .text | to_entries[] | select(.value | startswith("|")) | $first + .key]
      | on_lines("rows of a table that have no header"))
  end
