#compdef weir
# Completion of weir for zsh. The program itself says what may come next.

local dashes=${words[(ie)--]}
if (( dashes < CURRENT )); then
  shift dashes words
  (( CURRENT -= dashes ))
  _normal
  return
fi

local -a candidates
candidates=(${(f)"$(${~words[1]} --complete="$PREFIX" "${(@)words[2,CURRENT-1]}" 2>/dev/null)"})
if [[ $candidates[1] == :files ]]; then
  _files
else
  compadd -a candidates
fi
