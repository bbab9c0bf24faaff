//! Fetches a page from a kraftd node's HTTP port.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::header::HOST;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kraftd_wire::NodeId;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::kubernetes::Objects;
use crate::names::HTTP_PORT;

const PATIENCE: Duration = Duration::from_secs(2);
pub const MAX_PAGE_BYTES: usize = 4 << 20;

pub fn address(objects: &Objects, node: NodeId) -> Option<SocketAddr> {
    address_of(objects.pods.get(&node)?)
}

pub fn address_of(pod: &Pod) -> Option<SocketAddr> {
    let ip: IpAddr = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?;
    Some((ip, HTTP_PORT).into())
}

/// `None` if the node does not serve it. Of a page that is too long, it gives the beginning.
pub async fn get(address: SocketAddr, path: &str) -> Option<String> {
    ask(address, path).await.filter(|(status, _)| *status == StatusCode::OK).map(|(_, page)| page)
}

/// The answer, whatever its status.
pub async fn ask(address: SocketAddr, path: &str) -> Option<(StatusCode, String)> {
    let (status, page) = timeout(PATIENCE, fetch(address, path)).await.ok()??;
    Some((status, String::from_utf8_lossy(&page).into_owned()))
}

async fn fetch(address: SocketAddr, path: &str) -> Option<(StatusCode, Vec<u8>)> {
    let stream = TcpStream::connect(address).await.ok()?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.ok()?;
    let request = Request::get(path).header(HOST, address.to_string()).body(String::new()).ok()?;
    let read = async move {
        let mut response = sender.send_request(request).await.ok()?;
        let mut page = Vec::new();
        while page.len() < MAX_PAGE_BYTES
            && let Some(frame) = response.frame().await
        {
            page.extend_from_slice(frame.ok()?.data_ref()?);
        }
        Some((response.status(), page))
    };
    // The connection moves the bytes, and ends once `read` has dropped the sender and the response.
    let (page, _) = tokio::join!(read, connection);
    page
}
