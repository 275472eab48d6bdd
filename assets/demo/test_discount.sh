#!/bin/sh
# shellcheck source-path=SCRIPTDIR
. ./discount.sh

check() {
    [ "$(discount "$1")" = "$2" ] || { echo "FAIL  $1: wanted $2"; exit 1; }
}

check 9999 0
check 10000 1000
check 25000 2500
echo "ok"
