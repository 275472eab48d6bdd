" Plays the cases in cases.json, each a text with a caret and some keys, and writes what becomes of them.
set encoding=utf-8 nocompatible shiftwidth=4 expandtab nojoinspaces
let results = []
for [text, keys] in json_decode(join(readfile('cases.json')))
  enew!
  setlocal bufhidden=wipe
  set undolevels=-1
  call setline(1, split(substitute(text, '‸', '', ''), "\n", 1))
  set undolevels=1000
  let before = split(split(text, '‸', 1)[0], "\n", 1)
  call cursor(len(before), len(before[-1]) + 1)
  " Only keys that count as typed begin undo steps.
  call feedkeys(keys . "i‸\<Esc>", 'ntx')
  call add(results, join(getline(1, '$'), "\n"))
endfor
call writefile([json_encode(results)], 'results.json')
qall!
