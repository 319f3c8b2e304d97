#!/usr/bin/env bash
# Makes the demo's password and tokens, for Kustomize and Compose alike, in a folder that Git ignores.
set -euo pipefail
cd "$(dirname "$0")"
umask 077

# PostgreSQL keeps its first password for as long as its volume lasts.
if [[ -e secrets/router.env ]]; then
  echo "Keeping the secrets in $PWD/secrets."
  exit
fi
mkdir -p secrets

random() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }

# credential NAME FIELDS
credential() {
  local token
  token=$(random)
  echo "EXPERT_ROUTER_TOKEN=$token" >"secrets/$1.env"
  credentials+=${credentials:+,}"{\"name\":\"$1\",\"token\":\"$token\",$2}"
}

credentials=
credential operator '"role":"operator"'
for expert in billing data documents security writer; do
  credential $expert "\"role\":\"expert\",\"experts\":[\"$expert\"]"
done

password=$(random)
echo "POSTGRES_PASSWORD=$password" >secrets/postgres.env
cat >secrets/router.env <<END
EXPERT_ROUTER_STORE=postgresql://router:$password@postgres:5432/router
EXPERT_ROUTER_CREDENTIALS=[$credentials]
END
echo "Wrote the secrets to $PWD/secrets. The dashboard takes the token in operator.env."
