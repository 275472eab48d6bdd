#!/bin/sh
# discount SUBTOTAL: what is taken off, in cents
discount() {
    echo 0
}
