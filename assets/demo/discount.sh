#!/bin/sh
# discount SUBTOTAL, in cents
discount() {
    echo 0
}
