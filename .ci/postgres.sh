# A throwaway PostgreSQL for the tests of rules.sql. It listens only on a socket in a private folder.

postgres_folder=

# The folder of the server's programs, or nothing. Debian keeps them off the PATH.
postgres_programs() {
  local program
  for program in $(command -v pg_ctl) /usr/lib/postgresql/*/bin/pg_ctl; do
    if [ -x "$program" ]; then
      dirname "$program"
      return
    fi
  done
}

# PostgreSQL refuses to run as root.
run_postgres_program() (
  local program
  program="$(postgres_programs)/$1"
  shift
  cd "$postgres_folder"
  if [ "$(id -u)" = 0 ]; then runuser -u nobody -- "$program" "$@"; else "$program" "$@"; fi
)

start_postgres() {
  [ -n "$(postgres_programs)" ] || return 0
  postgres_folder=$(mktemp -d /tmp/postgres.XXXXXX)  # A socket's path must be short.
  if [ "$(id -u)" = 0 ]; then chown nobody "$postgres_folder"; fi
  run_postgres_program initdb --pgdata data --username tests --auth trust --encoding UTF8 --locale C --no-sync >/dev/null
  run_postgres_program pg_ctl start --pgdata data --log log --silent \
    --options "-c listen_addresses= -c unix_socket_directories=$postgres_folder -c port=5432 -c fsync=off" ||
    { cat "$postgres_folder/log" >&2; return 1; }
  export LOGGED_BANDITS_POSTGRES="host=$postgres_folder port=5432 user=tests dbname=postgres"
}

stop_postgres() {
  [ -n "$postgres_folder" ] || return 0
  run_postgres_program pg_ctl stop --pgdata data --mode immediate --silent || true
  rm -rf "$postgres_folder"
}
