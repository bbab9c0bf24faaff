//! Whose certificates a store may show.

use object_store::{Certificate, ClientOptions};

/// Trusts those in the file `bundle`, or else the machine's, or else the public ones: kraftd's image has none of its own.
pub fn options(bundle: Option<&str>) -> Result<ClientOptions, String> {
    // The HTTP client takes its cryptography from the process's default. An error means that there is one already.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the one library that kraftd uses")]
    let provider = rustls::crypto::ring::default_provider();
    _ = provider.install_default();
    let roots = match bundle {
        Some(path) => {
            let pem = std::fs::read(path).map_err(|error| format!("the CA bundle {path}: {error}"))?;
            let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
            roots.ok_or_else(|| format!("the CA bundle {path} has no certificates in PEM"))?
        }
        None if !rustls_native_certs::load_native_certs().certs.is_empty() => return Ok(ClientOptions::new()),
        None => {
            let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
            public.filter_map(|root| Certificate::from_der(root).ok()).collect()
        }
    };
    let only_these = ClientOptions::new().with_no_system_certificates(true);
    Ok(roots.into_iter().fold(only_these, ClientOptions::with_root_certificate))
}
