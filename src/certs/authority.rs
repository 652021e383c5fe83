//! The CA, its form in a Secret, and the leaves that it signs.

use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use super::validity;

pub const SECRET: &str = "driftgate-ca";
const VERSION: &str = "1";
/// Certificates start this early, so that an API server with a slow clock accepts them.
const BACKDATE: SignedDuration = SignedDuration::from_hours(1);

pub struct Authority {
    pub certificate: CertificateDer<'static>,
    pub created: Timestamp,
    pub expires: Timestamp,
    issuer: Issuer<'static, KeyPair>,
}

pub struct Leaf {
    pub certificate: CertificateDer<'static>,
    pub key: PrivateKeyDer<'static>,
    pub renew_at: Timestamp,
}

impl Authority {
    /// Puts a new CA into `secret`.
    pub fn generate_into(secret: &mut Secret, now: Timestamp, lifetime: SignedDuration) -> anyhow::Result<()> {
        let key = KeyPair::generate()?;
        let mut params = params(Vec::new(), &format!("driftgate CA {}", now.as_millisecond()), now, now + lifetime)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let data =
            [("version", VERSION.into()), ("ca.crt", params.self_signed(&key)?.pem()), ("ca.key", key.serialize_pem())];
        secret.data = Some(data.into_iter().map(|(name, text)| (name.into(), ByteString(text.into_bytes()))).collect());
        Ok(())
    }

    pub fn open(secret: &Secret) -> anyhow::Result<Self> {
        let text = |name: &str| {
            secret
                .data
                .as_ref()
                .and_then(|data| str::from_utf8(&data.get(name)?.0).ok())
                .with_context(|| format!("{name} is missing"))
        };
        ensure!(text("version")? == VERSION, "its version is not {VERSION}");
        let certificate =
            CertificateDer::from_pem_slice(text("ca.crt")?.as_bytes()).ok().context("ca.crt is no certificate")?;
        let key = KeyPair::from_pem(text("ca.key")?).ok().context("ca.key is no key")?;
        ensure!(
            x509_parser::parse_x509_certificate(&certificate)?.1.public_key().raw == key.subject_public_key_info(),
            "ca.key does not match ca.crt"
        );
        let (starts, expires) = validity(&certificate)?;
        Ok(Self {
            issuer: Issuer::from_ca_cert_der(&certificate, key)?,
            certificate,
            created: starts + BACKDATE,
            expires,
        })
    }

    pub fn renew_at(&self) -> Timestamp {
        two_thirds(self.created, self.expires)
    }

    pub fn issue(&self, host: &str, now: Timestamp, lifetime: SignedDuration) -> anyhow::Result<Leaf> {
        let (key, expires) = (KeyPair::generate()?, self.expires.min(now + lifetime));
        let mut params = params(vec![host.into()], "driftgate", now, expires)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        Ok(Leaf {
            certificate: params.signed_by(&key, &self.issuer)?.into(),
            key: key.into(),
            renew_at: two_thirds(now, expires),
        })
    }
}

fn two_thirds(start: Timestamp, end: Timestamp) -> Timestamp {
    start + end.duration_since(start) / 3 * 2
}

fn params(hosts: Vec<String>, name: &str, now: Timestamp, expires: Timestamp) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = time::OffsetDateTime::from_unix_timestamp((now - BACKDATE).as_second())?;
    params.not_after = time::OffsetDateTime::from_unix_timestamp(expires.as_second())?;
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret() -> Secret {
        let mut secret = Secret::default();
        Authority::generate_into(&mut secret, Timestamp::UNIX_EPOCH, SignedDuration::from_hours(3)).unwrap();
        secret
    }

    #[test]
    fn version_1_has_three_keys_and_renews_at_two_thirds() {
        let secret = secret();
        assert_eq!(secret.data.as_ref().unwrap().keys().collect::<Vec<_>>(), ["ca.crt", "ca.key", "version"]);
        assert_eq!(Authority::open(&secret).unwrap().renew_at(), Timestamp::UNIX_EPOCH + SignedDuration::from_hours(2));
    }

    #[test]
    fn a_key_of_another_ca_is_corruption() {
        let mut mixed = secret();
        mixed.data.as_mut().unwrap().insert("ca.key".into(), secret().data.unwrap()["ca.key"].clone());
        assert_eq!(Authority::open(&mixed).err().unwrap().to_string(), "ca.key does not match ca.crt");
    }
}
