#!/bin/sh
# The simple dialect. The stream stays open while a second request approves the refund.
set -eu
session=example-$$

post() {
    curl --silent --show-error --fail-with-body --no-buffer "${RUNWIRE_URL:-http://127.0.0.1:8000}/api/v1/agent/$1" \
        --header "Authorization: Bearer $RUNWIRE_API_KEY" --header 'Content-Type: application/json' --data "$2"
}

post stream "{\"session_id\": \"$session\", \"user_prompt\": \"Refund order 7.\"}" | while read -r line; do
    printf '%s\n' "$line"
    approval=$(printf '%s' "$line" | sed -n 's/^data: {"approval_id":"\([a-z0-9_]*\)".*/\1/p')
    if [ -n "$approval" ]; then
        post action/approve "{\"session_id\": \"$session\", \"approval_id\": \"$approval\", \"decision\": \"approve\"}" >/dev/null
    fi
done
