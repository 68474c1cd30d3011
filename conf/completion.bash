# Completion of weir for bash. The program itself says what may come next.

_weir() {
  local partial=${COMP_WORDS[COMP_CWORD]} before=() index
  for ((index = 1; index < COMP_CWORD; index++)); do
    if [[ ${COMP_WORDS[index]} == -- ]]; then
      # A command line of its own follows, which bash-completion knows how to complete.
      if declare -F _command_offset >/dev/null; then
        _command_offset $((index + 1))
      else
        compopt -o bashdefault -o default
      fi
      return
    fi
    # Bash splits --option=value into three words.
    [[ ${COMP_WORDS[index]} == = ]] || before+=("${COMP_WORDS[index]}")
  done
  [[ $partial != = ]] || partial=

  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" --complete="$partial" "${before[@]}" 2>/dev/null)
  if [[ ${COMPREPLY[0]-} == :files ]]; then
    COMPREPLY=()
    compopt -o default
  fi
}

complete -F _weir weir
