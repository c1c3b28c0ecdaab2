# What the functions of all tools use. Each of those gets an array of the pieces that hold its results.

def present: with_entries(select(.value != null));
def rename($names): with_entries(.key |= ($names[.] // .));
def has_all($keys): . as $object | type == "object" and all($keys[]; . as $key | $object | has($key));
def is_scalar: type != "array" and type != "object";
def whole: if type == "number" and . == floor then round else . end;
def per($count): if . != null and ($count // 0) > 0 then . / $count | round else null end;
def better($direction): if . == null then null else {mean: ., better: $direction} end;

# A figure keeps the digits that it was written with. Text that is no figure gives null.
def figure: if type == "string" then (if test("^-?[0-9]+([.][0-9]+)?$") then tonumber else null end) else . end;

# A time counts as rounded at its last digit, so an exact divisor needs many.
def exactly: "\(round).000000000";

# Whether an unknown field's name says that it was measured. Such a field must not become a setting.
def names_a_measurement:
  test("(?i)throughput|latency|goodput|speed|t/s|tok.*[_/ ]s(ec)?$|_per_s|_m?s$|_[mg]ib$|ppl|perplexity|(^|[_ ])(time|duration|peak|power|temp|avg|mean|median|gain|ratio)([_ ]|$)");

def not_imported: select(. != []) | "not imported: " + join(", ");
def left_out($what): {kind: "group", left_out: [$what]};

# The rows of a table that can be read, each with its `cells`, `line` and `part`. `main.jq` reports the others.
def sound_rows: .table.rows[] | select(.cells);

# The value that a client was given for an option, from its printed arguments or its command line.
def option($name):
  first(.arguments[]
    | (capture("[( ]\($name)='?(?<value>[^',)]*)"), capture(" --\($name | gsub("_"; "-"))[ =][\"']?(?<value>[^ \"'$]+)"))
    | .value | select(. != "None")) // null;

# Turns the summary that vLLM's or SGLang's client prints into the fields of its JSON.
def printed_result:
  {"successful requests": "completed", "failed requests": "failed", "benchmark duration (s)": "duration",
   "total input tokens": "total_input_tokens", "total generated tokens": "total_output_tokens",
   "request throughput (req/s)": "request_throughput", "request goodput (req/s)": "request_goodput",
   "input token throughput (tok/s)": "input_throughput", "output token throughput (tok/s)": "output_throughput",
   "total token throughput (tok/s)": "total_token_throughput", "peak concurrent requests": "max_concurrent_requests",
   "peak output token throughput (tok/s)": "max_output_tokens_per_s", "concurrency": "concurrency",
   "maximum request concurrency": "max_concurrency", "max request concurrency": "max_concurrency",
   "request rate configured (rps)": "request_rate", "traffic request rate": "request_rate",
   "accept length": "accept_length"} as $names
  | [.fields | to_entries[] | (.key | ascii_downcase) as $title
      | {title: .key, value: (.value | figure),
         key: ($names[$title] // first($title | capture("^(?<field>mean|median|max|p[0-9.]+) (?<of>[a-z0-9 ]+) [(]ms[)]$")
                                       | "\(.field)_\(.of | gsub(" "; "_"))_ms") // null)}]
  | {result: (map(select(.key) | {key, value}) | from_entries), unread: map(select(.key == null) | .title)};

# What holds for every client that sends requests and times them. Latencies are means in milliseconds.
# Requests in flight on average are the sum of their latencies over the duration, and cannot exceed the client's cap.
def latency_relations($ttft; $latency; $seconds; $requests; $cap):
  [{of: "the mean time to the first token", stated: $ttft, is: "at-most", against: "the mean latency", bound: $latency},
   {of: "the mean time to the first token", stated: $ttft, is: "at-most", against: "the duration", bound: $seconds, scale: 1000},
   {of: "the mean latency", stated: $latency, is: "at-most", against: "the duration", bound: $seconds, scale: 1000},
   (select($cap and $requests > 0)
     | {of: "the mean latency", stated: $latency, is: "at-most", bound: $seconds, scale: (1000 * $cap / $requests),
        against: "what \($cap) requests at a time allow in the duration", margin: 0.01})];
