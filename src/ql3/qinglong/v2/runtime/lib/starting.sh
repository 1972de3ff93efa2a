# Starts the script or program of `task`.

# Sleeps for up to config.sh's RandomDelay seconds, in the cases in which 2.x does.
# A Task's own delay cannot stand in: it is drawn at admission, when no shell has read config.sh.
ql3_delay() {
    local endings=${RandomDelayFileExtensions-js}
    local ignored_minutes=${RandomDelayIgnoredMinutes-0 30}
    local minute seconds
    if [[ $ql3_mode != plain || ! $RandomDelay =~ ^[1-9][0-9]*$ ]]; then
        return
    fi
    if [[ $no_delay == true || $real_time == true ]]; then
        return
    fi
    if [[ $endings && " $endings " != *" ${ql3_command[0]##*.} "* ]]; then
        return
    fi
    printf -v minute '%(%M)T' -1
    if [[ " $ignored_minutes " =~ " "0?$((10#$minute))" " ]]; then
        return
    fi
    seconds=$((RANDOM % RandomDelay + 1))
    ql3_warn "waits $seconds s first, as RandomDelay in config.sh asks"
    sleep "$seconds"
}

# Tells the Run which pull its script came from. A subscription's record has a line for each file:
# its path, a tab, and its commit.
ql3_note_origin() {
    local path=${ql3_script#"$dir_scripts"/}
    path=${path#"$ql3_top"/}
    path=${path#./}
    local record=$ql3_top/.ql3-pulls/${path%%/*}/origins
    # Only opening the record shows whether the sandbox lets us read it.
    if [[ ! -f $record || -z $QL3_ORIGIN_FD ]] || ! true 2>/dev/null <"$record"; then
        return
    fi
    if [[ ! $(<"$record") =~ $'\n'"$path"$'\t'([^$'\n']+) ]]; then
        return
    fi
    local origin=${BASH_REMATCH[1]}
    if [[ $ql3_script -nt $record ]]; then
        origin="${origin%, edited here}, edited here"
    fi
    printf '%s\n' "$origin" 2>/dev/null >&"$QL3_ORIGIN_FD"
}

# Sets ql3_interpreter to the first way to run TypeScript that is installed.
ql3_choose_typescript() {
    local name program loader
    for name in ts-node-transpile-only tsx ts-node node; do
        if program=$(type -P "$name"); then
            break
        fi
    done
    ql3_interpreter=("$name")
    # tsx's command listens on a local socket, which a sandbox may deny. Its loader needs none.
    if [[ $name == tsx && $QL3_SANDBOXED ]]; then
        program=$(readlink -f "$program")
        loader=${program%/*}/loader.mjs
        if [[ -f $loader ]]; then
            ql3_interpreter=(node --import "$loader")
        fi
    fi
}

# Becomes the script or program $1, with the other arguments as its own. It never returns.
ql3_start() {
    local ql3_interpreter=()
    case $1 in
        *.sh)
            # It runs in this shell, where it sees the large values and config.sh's functions.
            if [[ $1 == /* ]]; then
                BASH_ARGV0=$1
            else
                BASH_ARGV0=./$1
            fi
            shift
            . "$0" "$@"
            exit
            ;;
        *.js | *.mjs)
            ql3_interpreter=(node)
            ;;
        *.py | *.pyc)
            ql3_interpreter=(python3)
            ;;
        *.ts)
            ql3_choose_typescript
            ;;
        *)
            ql3_start_program "$@"
            ;;
    esac
    ql3_offer_large_values
    QL3_FIRST=1 exec "${ql3_interpreter[@]}" "$@"
}

# Becomes the program $1, or runs the function or builtin of that name. It never returns.
ql3_start_program() {
    if declare -F -- "$1" >/dev/null || compgen -b -X "!$1" >/dev/null; then
        "$@"
        exit
    fi
    if [[ $1 != */* ]] && ! type -P -- "$1" >/dev/null; then
        ql3_warn "$1 is no program on the job's PATH. Name one among the scripts as ./$1."
        exit 127
    fi
    ql3_offer_large_values
    exec -- "$@"
}

# Runs the command in its mode. Call it in a subshell, which it may replace.
ql3_run() {
    if [[ $ql3_mode == desi || $ql3_mode == conc ]]; then
        ql3_run_for_accounts
    else
        ql3_start "${ql3_command[@]}"
    fi
}
