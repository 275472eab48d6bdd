#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016
. ./cart.sh

failures=0

check() {
    if [ "$2" = "$3" ]; then
        echo "ok    $1"
    else
        echo "FAIL  $1: got $2, wanted $3"
        failures=$((failures + 1))
    fi
}

check "three items at 250" "$(line_total 250 3)" 750
check "small orders pay shipping" "$(shipping 4999)" 499
check "large orders ship free" "$(shipping 5000)" 0
check "cents have two digits" "$(dollars 1205)" '$12.05'

echo "$failures failed"
[ "$failures" -eq 0 ]
