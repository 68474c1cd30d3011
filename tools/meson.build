subdir('weir')
subdir('wireshark')
