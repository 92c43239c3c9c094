# The median of a list of numbers separated by spaces.
function median(list,    values, count, i, j, swap) {
  count = split(list, values)
  for (i = 2; i <= count; i++)
    for (j = i; j > 1 && values[j - 1] + 0 > values[j] + 0; j--) {
      swap = values[j]; values[j] = values[j - 1]; values[j - 1] = swap
    }
  return (values[int((count + 1) / 2)] + values[int(count / 2) + 1]) / 2
}
