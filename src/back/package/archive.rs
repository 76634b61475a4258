//! A static library of one object file: the form in which cargo passes native code on.

/// An archive in the GNU format, whose index says that `object` defines `symbols`.
pub(crate) fn archive(object: &[u8], symbols: &[String]) -> Vec<u8> {
    const MAGIC: &[u8] = b"!<arch>\n";
    const HEADER_BYTES: usize = 60;
    let names: Vec<u8> = (symbols.iter().flat_map(|name| name.bytes().chain([0]))).collect();
    let index_bytes = (4 + 4 * symbols.len() + names.len()).next_multiple_of(2);
    let member_offset = (MAGIC.len() + HEADER_BYTES + index_bytes) as u32;
    let mut index = (symbols.len() as u32).to_be_bytes().to_vec();
    index.extend(member_offset.to_be_bytes().repeat(symbols.len()));
    index.extend(names);
    index.resize(index_bytes, 0);

    let mut bytes = MAGIC.to_vec();
    for (name, data) in [("/", &index[..]), ("model.o/", object)] {
        // The name, a date, an owner, a group, a mode and the size.
        let header = format!(
            "{name:16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n",
            0,
            644,
            data.len()
        );
        bytes.extend(header.bytes());
        bytes.extend(data);
        bytes.resize(bytes.len().next_multiple_of(2), b'\n');
    }
    bytes
}
