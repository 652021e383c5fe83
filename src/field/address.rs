//! IP addresses and CIDRs inside text, such as an argument or a configuration file.

use std::net::{IpAddr, Ipv4Addr};

pub fn is_address(text: &str) -> bool {
    find_all(text).eq([text])
}

pub fn find_all(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, '.' | ':' | '/')));
    words.filter(|word| word.contains(['.', ':'])).flat_map(in_word)
}

/// A word may be an address, a CIDR, or a URL or `host:port` with an address in it.
fn in_word(word: &str) -> Option<&str> {
    let word = word.trim_end_matches('.');
    let (host, bits) = word.split_once('/').unwrap_or((word, ""));
    // `a::b` is valid IPv6 but far more often code.
    match host.parse::<IpAddr>().ok().filter(|_| word.contains(|c: char| c.is_ascii_digit())) {
        Some(_) if bits.parse::<u8>().is_ok() => Some(word),
        Some(address) => (!address.is_unspecified()).then_some(host),
        None => {
            word.split([':', '/']).find(|part| part.parse::<Ipv4Addr>().is_ok_and(|address| !address.is_unspecified()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::find_all;

    #[test]
    fn addresses_are_found_in_arguments_urls_and_lists() {
        let text = "--cidr=127.1.0.0/16 https://127.0.0.2:443/x, [fd00::1]:53 127.0.0.3.";
        assert_eq!(find_all(text).collect::<Vec<_>>(), ["127.1.0.0/16", "127.0.0.2", "fd00::1", "127.0.0.3"]);
    }

    #[test]
    fn versions_code_and_wildcard_binds_are_no_addresses() {
        assert_eq!(find_all("v1.2.3.4 1.2.3 1.2.3.4.5 a::b 0.0.0.0:80 0.0.0.0 12:30:00").next(), None);
    }
}
