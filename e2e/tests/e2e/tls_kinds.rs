//! The kinds of certificates and keys that Java takes, as `openssl` and `keytool` make them.

use std::fs;
use std::process::Command;

use kraftd_e2e::differential::compare_alone;
use kraftd_e2e::{Cluster, Engine, Port, Roles, Scratch, attempt, eventually, kraftd, run};
use kraftd_wire::NodeId;

const NODE: NodeId = NodeId(1);
const CA: &str = "basicConstraints=critical,CA:TRUE";

/// Certificates, each in `NAME.crt` with those above it. All but the root have the key `key`.
struct Files(Scratch);

impl Files {
    fn create() -> Self {
        let this = Self(Scratch::create());
        this.run("openssl genpkey -algorithm RSA -out key");
        this.run("openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=root -keyout root.key -out root.crt");
        this.run("openssl req -x509 -key key -subj /CN=root -out impostor.crt");
        this.run("openssl req -x509 -key key -subj /CN=stranger -out stranger.crt");
        this.issue("localhost", "root", "", "");
        this
    }

    fn run(&self, line: &str) {
        let mut words = line.split_whitespace();
        run(Command::new(words.next().unwrap()).args(words).current_dir(self.0.path()));
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Without `extensions`, it is of version 1.
    fn issue(&self, name: &str, signer: &str, extensions: &str, flags: &str) {
        self.0.write("extensions", extensions);
        let file = if extensions.is_empty() { "" } else { "-extfile extensions" };
        let key = if signer == "root" { "root.key" } else { "key" };
        self.run(&format!("openssl req -new -key key -subj /CN={name} -out request"));
        self.run(&format!("openssl x509 -req -in request -CA {signer}.crt -CAkey {key} -out own {file} {flags}"));
        self.0.write(&format!("{name}.crt"), &(self.read("own") + &self.read(&format!("{signer}.crt"))));
    }

    /// A CA of the root's and a certificate of that CA's for localhost, with new keys of this `kind`. The latter's key
    /// and chain are returned, and are in `NAME.key` and `NAME.crt`.
    fn issue_with_keys(&self, name: &str, kind: &str) -> String {
        self.0.write("extensions", CA);
        self.run(&format!("openssl req -new -nodes -newkey {kind} -subj /CN={name} -keyout ca.key -out request"));
        self.run("openssl x509 -req -in request -CA root.crt -CAkey root.key -extfile extensions -out ca.crt");
        self.run(&format!(
            "openssl req -new -nodes -newkey {kind} -subj /CN=localhost -keyout {name}.key -out request"
        ));
        self.run("openssl x509 -req -in request -CA ca.crt -CAkey ca.key -out own");
        let chain = self.read("own") + &self.read("ca.crt");
        self.0.write(&format!("{name}.crt"), &chain);
        self.read(&format!("{name}.key")) + &chain
    }

    /// Whether a client with these files gets in under TLS 1.2, where it hears that within the handshake.
    fn is_believed(&self, port: &Port, key: &str, chain: &str) -> bool {
        let above = self.0.write("above", self.read(chain).split_once("-----END CERTIFICATE-----").unwrap().1);
        let mut command = Command::new("openssl");
        command.args([
            "s_client",
            "-tls1_2",
            "-cipher",
            "DEFAULT@SECLEVEL=0",
            "-connect",
            &port.endpoint().to_string(),
        ]);
        command.args(["-key", &self.path(key), "-cert", &self.path(chain), "-cert_chain", &above]);
        attempt(&mut command, "").status.success()
    }

    /// A node whose listener on `port` has a certificate of version 1, and needs one of each client.
    fn start(&self, engine: Engine, port: &Port) -> Cluster {
        self.start_with(engine, port, &(self.read("key") + &self.read("localhost.crt")))
    }

    fn start_with(&self, engine: Engine, port: &Port, key_store: &str) -> Cluster {
        let mut cluster = Cluster::of(1, engine, Roles::Combined).prepare();
        let node = cluster.node_mut(NODE);
        node.set("listeners", format!("{},SECURE://localhost:{}", node.setting("listeners"), port.number()))
            .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SSL")
            .set("ssl.client.auth", "required")
            .set("ssl.keystore.type", "PEM")
            .set("ssl.keystore.location", self.0.write("node.pem", key_store))
            .set("ssl.truststore.type", "PEM")
            .set("ssl.truststore.location", self.path("root.crt"));
        cluster.start_all();
        cluster
    }

    /// Calls as one node calls another, under TLS 1.3, with these settings for its key store.
    fn call(&self, port: &Port, key_store: &str) -> Result<(), String> {
        let settings = format!("security.protocol=SSL\nssl.truststore.location={}\n{key_store}", self.path("root.crt"));
        let target = ["--bootstrap-server", &format!("localhost:{}", port.number())];
        let mut command = kraftd();
        command.args(["topics", "list", "--command-config", &self.0.write("client", &settings)]).args(target);
        let outcome = attempt(&mut command, "");
        if outcome.status.success() { Ok(()) } else { Err(outcome.stderr) }
    }
}

#[test]
fn a_client_gets_in_with_the_certificates_that_apache_kafka_takes_and_no_others() {
    let files = Files::create();
    let limited = format!("{CA},pathlen:0");
    let with_ca = |more: &str| format!("{CA}\n{more}");
    for (name, signer, extensions) in [
        ("ca", "root", CA),
        ("limited", "root", &limited),
        ("too-deep", "limited", CA),
        ("no-signer", "root", &with_ca("keyUsage=digitalSignature")),
        ("for-servers", "root", &with_ca("extendedKeyUsage=serverAuth")),
        ("fenced", "root", &with_ca("nameConstraints=critical,permitted;DNS:a.example")),
        ("no-ca", "root", "basicConstraints=CA:FALSE"),
    ] {
        files.issue(name, signer, extensions, "");
    }
    files.issue("expired-ca", "root", CA, "-days -1");
    // The name, the signer, the extensions, further flags, and the words of the refusal.
    let cases = [
        ("version-1", "root", "", "", ""),
        ("version-1-below-a-ca", "limited", "", "", ""),
        ("sha-1", "root", "", "-sha1", ""),
        ("pss", "root", "", "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest", ""),
        ("a-ca-itself", "root", CA, "", ""),
        ("any-purpose", "root", "extendedKeyUsage=anyExtendedKeyUsage", "", ""),
        ("critical-policy", "root", "certificatePolicies=critical,1.2.3.4", "", ""),
        ("below-a-ca-for-servers", "for-servers", "extendedKeyUsage=clientAuth", "", ""),
        ("md5", "root", "", "-md5", "is signed by the algorithm"),
        ("expired", "root", "", "-days -1", "certificate expired"),
        ("foreign", "stranger", "", "", "no CA in the trust store"),
        ("forged", "impostor", "", "", "another of that name"),
        ("below-version-1", "version-1", "", "", "\"CN=version-1\" has signed"),
        ("below-no-ca", "no-ca", "", "", "\"CN=no-ca\" has signed"),
        ("below-an-expired-ca", "expired-ca", "", "", "is in its chain, and has expired"),
        ("below-too-many", "too-deep", "", "", "path length"),
        ("below-no-signer", "no-signer", "", "", "sign certificates"),
        ("past-the-fence", "fenced", "subjectAltName=DNS:b.example", "", "name constraints"),
        ("a-server", "root", "extendedKeyUsage=serverAuth", "", "extended key usage"),
        ("only-signs", "root", &with_ca("keyUsage=keyCertSign"), "", "as its key usage says"),
        ("unknown-critical", "root", "1.2.3.4=critical,ASN1:NULL", "", "the extension 1.2.3.4"),
    ];
    for (name, signer, extensions, flags, _) in cases {
        files.issue(name, signer, extensions, flags);
    }
    let port = Port::claim();
    compare_alone(
        |engine| files.start(engine, &port),
        |side| {
            for (name, .., refusal) in cases {
                let chain = format!("{name}.crt");
                let is_believed = files.is_believed(&port, "key", &chain);
                side.note(name, &is_believed);
                assert_eq!(is_believed, refusal.is_empty(), "{name}");
                let node = side.cluster().node(NODE);
                if is_believed {
                    let store = files.0.write("store", &(files.read("key") + &files.read(&chain)));
                    assert_eq!(files.call(&port, &format!("ssl.keystore.location={store}")), Ok(()), "{name}");
                } else if node.engine() == Engine::Kraftd {
                    eventually(refusal, || node.log().contains(refusal));
                }
            }
            side.cluster().stop(NODE);
        },
    );
}

#[test]
fn each_kind_of_key_serves_a_ca_a_client_and_a_node() {
    let files = Files::create();
    let curves = ["P-256", "P-384", "P-521"].map(|curve| (curve, format!("ec -pkeyopt ec_paramgen_curve:{curve}")));
    let others = ["rsa:1024", "ed25519"].map(|kind| (kind, kind.to_owned()));
    let kinds =
        Vec::from_iter(curves.iter().chain(&others).map(|(name, kind)| (*name, files.issue_with_keys(name, kind))));
    files.issue_with_keys("short", "rsa:768");
    let port = Port::claim();
    let gets_in = |name: &str| files.is_believed(&port, &format!("{name}.key"), &format!("{name}.crt"));
    let call = |store: &str| files.call(&port, &format!("ssl.keystore.location={}", files.0.write("store", store)));
    compare_alone(
        |engine| files.start(engine, &port),
        |side| {
            for (name, store) in &kinds {
                assert_eq!((gets_in(name), call(store)), (true, Ok(())), "{name}");
            }
            side.note("768 bits", &gets_in("short"));
            side.cluster().stop(NODE);
        },
    );
    for (name, store) in &kinds {
        let _cluster = files.start_with(Engine::Kraftd, &port, store);
        assert_eq!((gets_in(name), call(store)), (true, Ok(())), "{name}");
    }
}

#[test]
fn keys_load_as_javas_tools_write_and_encrypt_them() {
    let files = Files::create();
    let port = Port::claim();
    let _cluster = files.start(Engine::Kraftd, &port);
    for cipher in ["SHA1-3DES", "SHA1-RC2-40", "SHA1-RC2-128", "SHA1-RC4-40", "SHA1-RC4-128", "MD5-DES"] {
        let providers = "-provider legacy -provider default";
        files.run(&format!(
            "openssl pkcs8 -topk8 -in key -passout pass:secret -v1 PBE-{cipher} {providers} -out locked"
        ));
        let store = files.0.write("store", &(files.read("locked") + &files.read("localhost.crt")));
        let with = |password| files.call(&port, &format!("ssl.keystore.location={store}\nssl.key.password={password}"));
        assert_eq!(with("secret"), Ok(()), "{cipher}");
        assert!(with("guess").unwrap_err().contains("ssl.key.password is wrong"), "{cipher}");
    }

    // Keys of no use come first. keytool leaves the public point out of an elliptic key.
    let keytool = |line: &str| files.run(&format!("keytool -keystore keys.p12 -storepass secret -noprompt {line}"));
    keytool("-genkeypair -alias a -dname CN=dsa -keyalg DSA");
    keytool("-genkeypair -alias b -dname CN=self-signed -keyalg EC -groupname secp384r1");
    keytool("-genkeypair -alias c -dname CN=elliptic -keyalg EC -groupname secp256r1");
    keytool("-certreq -alias c -file request");
    files.run("openssl x509 -req -in request -CA root.crt -CAkey root.key -out own");
    files.0.write("reply", &(files.read("own") + &files.read("root.crt")));
    keytool("-importcert -alias c -file reply");
    let store = format!("ssl.keystore.location={}\nssl.keystore.password=secret", files.path("keys.p12"));
    assert_eq!(files.call(&port, &store), Ok(()));
}
