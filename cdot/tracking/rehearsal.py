def rehearsed(track, start, values, codes, times, rules):
    return track
