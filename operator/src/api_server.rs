//! The two clients of the API server. Nothing waits for it without end.

use std::time::Duration;

use kube::{Client, Config};

/// How long the API server may be silent in a call. It outlasts an admission webhook's default of ten seconds.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(15);

/// A watch is silent for minutes, and has a timeout of its own.
pub fn for_watches(mut config: Config) -> kube::Result<Client> {
    // A refused eviction is a 429 too, and must come back to be planned again from a new look.
    config.default_retry = false;
    Client::try_from(config)
}

pub fn for_calls(mut config: Config, timeout: Duration) -> kube::Result<Client> {
    config.connect_timeout = Some(timeout);
    config.write_timeout = Some(timeout);
    config.read_timeout = Some(timeout);
    // Otherwise the time in which a connection was idle would count.
    config.reset_reader_on_write = true;
    for_watches(config)
}

/// The API server's own words, where it gave any.
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_call_ends_although_the_server_stops_before_or_within_its_answer() {
        for said in ["", "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{"] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let config = Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
            let client = for_calls(config, Duration::from_millis(200)).unwrap();
            let server = async {
                let (mut stream, _) = listener.accept().await.unwrap();
                assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
                stream.write_all(said.as_bytes()).await.unwrap();
                tokio::time::sleep(Duration::from_secs(60)).await;
            };
            tokio::select! {
                answer = client.apiserver_version() => assert!(format!("{answer:?}").contains("TimedOut"), "{answer:?}"),
                () = server => panic!("the call never ended"),
            }
        }
    }
}
