# Makes an nftables table of [namespaces, pods, policies], as ./enforcer lists them.
#
# The forward hook sees a packet after a Service has been resolved to a pod, and sees none between a pod and its own
# machine, which no policy may block.

# Whether the input, a label selector, selects these labels.
def selects($labels):
  all(.matchLabels // {} | to_entries[]; $labels[.key] == .value)
  and all(.matchExpressions[]?; $labels[.key] as $value
    | if .operator == "In" then any(.values[]; . == $value)
      elif .operator == "NotIn" then all(.values[]; . != $value)
      elif .operator == "Exists" then $value != null
      else $value == null end);

# A match on a list of addresses; nothing if the list is empty.
def among($field): unique | select(. != []) | "ip \($field) { \(join(", ")) }";

. as [$namespaces, $pods, $policies] |

# The pods that a peer or a policy selects, seen from the namespace $home.
def selected($home):
  . as $peer
  | (if .namespaceSelector
     then [$namespaces[] | .labels as $labels | select($peer.namespaceSelector | selects($labels)).name]
     else [$home] end) as $names
  | [$pods[] | select(.namespace | IN($names[])) | .labels as $labels | select($peer.podSelector | selects($labels))];

# One match for each peer in a list, or one that matches all.
def peers($field; $home):
  if length == 0 then ""
  else .[] | if .ipBlock
    then .ipBlock | select(.cidr | contains(":") | not)
      | ["ip \($field) \(.cidr)", "ip \($field) != \(.except[]?)"] | join(" ")
    else selected($home) | map(.ip) | among($field) end
  end;

# One match for each port in a list, or one that matches all. A name means that port of each pod that has it.
def ports:
  if length == 0 then ""
  else .[] | . as $wanted | (.protocol | ascii_downcase) as $protocol
    | if .port == null then "ip protocol \($protocol)"
      elif .port | type == "number" then "\($protocol) dport \([.port, .endPort // empty] | unique | map(tostring) | join("-"))"
      else $pods[] | .ip as $ip | .ports[] | select(.name == $wanted.port and .protocol == $wanted.protocol)
        | "ip daddr \($ip) \($protocol) dport \(.containerPort)" end
  end;

# A packet must pass both directions' chains.
def chain($direction; $own; $list; $other):
  ($direction | ascii_downcase) as $rules
  | [$policies[] | select(any(.policyTypes[]; . == $direction)) | .ips = (selected(.namespace) | map(.ip))] as $isolating
  | "chain policy-\($rules) {",
    "type filter hook forward priority 0",
    "ct state established,related accept",
    ($isolating[] | .namespace as $home | (.ips | among($own)) as $subjects | .[$rules][]?
      | "\($subjects) \(.[$list] | peers($other; $home)) \(.ports | ports) accept"),
    ([$isolating[].ips[]] | among($own) + " drop"),
    "}";

"add table ip kraftd-policies",
"delete table ip kraftd-policies",
"table ip kraftd-policies {",
chain("Egress"; "saddr"; "to"; "daddr"),
chain("Ingress"; "daddr"; "from"; "saddr"),
"}"
