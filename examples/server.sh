# shellcheck shell=bash
# Moves to a scratch directory and starts a server on a free port, until the script ends.
PATH=${KLPLAN_BIN:-$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../build/bin}:$PATH
scratch=$(mktemp -d)
cd "$scratch" || exit
touch server.log
klplan-server --listen 127.0.0.1:0 --data-dir data 2>server.log &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server"; rm -rf "$scratch"' EXIT
until KLPLAN_SERVER=$(grep -o '127.0.0.1:[0-9]*' server.log); do
  kill -0 "$server" 2>/dev/null || { cat server.log >&2 && exit 1; }
  sleep 0.05
done
export KLPLAN_SERVER

# Prints a command, then runs it.
show() {
  printf '\n$ %s\n' "${*//"$OLDPWD"\//}"
  "$@"
}
