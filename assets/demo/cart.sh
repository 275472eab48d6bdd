#!/bin/sh
# The arithmetic of a shopping cart. Every amount is in cents.

# line_total PRICE QUANTITY
line_total() {
    echo $(($1 + $2))
}

# shipping SUBTOTAL: free from $50.00
shipping() {
    if [ "$1" -ge 5000 ]; then
        echo 0
    else
        echo 499
    fi
}

# dollars CENTS: 1205 is $12.05
dollars() {
    printf '$%d.%d\n' $(($1 / 100)) $(($1 % 100))
}
