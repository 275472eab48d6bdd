#!/bin/sh
# An MCP server with $1 numbered tools on a second page. It logs what it is sent to $LOG.
# If $2 is `2026-07-28`, it speaks only that version, which has no handshake.
# With `2026-07-28-exits`, it also exits at a handshake.
count=${1:-0}
version=${2:-}
extra=
subscription=

tool() { printf '{"name":"%s","description":"%s","inputSchema":{"type":"object","properties":{"n":{"type":"integer"}}}}' "$1" "$2"; }
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { reply "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }

echo 'Listening, in plain words'
echo 'a line for the log' >&2
while read -r line; do
    printf '%s\n' "$line" >>"${LOG:-/dev/null}"
    id=$(printf '%s' "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $version$line in
    2026*exits*'"initialize"'*) exit 1 ;;
    2026*'"initialize"'*) printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"No handshake"}}\n' "$id" && continue ;;
    2026*protocolVersion'":"2026-07-28"'*) ;;
    2026*) exit 1 ;;
    esac
    case $line in
    *'"server/discover"'*) reply '{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{"listChanged":true}},"ttlMs":0,"cacheScope":"private"}' ;;
    *'"subscriptions/listen"'*)
        subscription="\"_meta\":{\"io.modelcontextprotocol/subscriptionId\":$id}"
        printf '{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{%s,"notifications":{"toolsListChanged":true}}}\n' "$subscription"
        ;;
    *'"initialize"'*) reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"test","version":"1"}}' ;;
    *'"cursor"'*)
        tools=$(tool env Prints)$extra n=0
        while [ $((n += 1)) -le "$count" ]; do tools="$tools,$(tool "gadget$n" "Polishes widget number $n with great care")"; done
        reply "{\"tools\":[$tools]}"
        ;;
    *'"tools/list"'*) reply "{\"nextCursor\":\"2\",\"tools\":[$(tool touch Creates),$(tool hang Waits),$(tool grow Adds)]}" ;;
    *'"name":"touch"'*) touch touched && say made ;;
    *'"name":"env"'*) say "$(env | sort | tr '\n' ' ')" ;;
    *'"name":"hang"'*) ;;
    *'"name":"grow"'*)
        extra=",$(tool late Latecomer)"
        [ -n "$version" ] && [ -z "$subscription" ] ||
            printf '{"jsonrpc":"2.0","method":"notifications/tools/list_changed","params":{%s}}\n' "$subscription"
        say grown
        ;;
    *'"tools/call"'*) say polished ;;
    esac
done
