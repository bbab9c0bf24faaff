//! An idempotent producer at acks=all, which pipelines its batches and never gives one up.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use kraftd_protocol::produce_request::{PartitionProduceData, TopicProduceData};
use kraftd_protocol::produce_response::PartitionProduceResponse;
use kraftd_protocol::{InitProducerIdRequest, ProduceRequest, ProduceResponse};
use kraftd_wire::batch::{BatchBuilder, Compression, Producer};
use kraftd_wire::{ErrorCode, LeaderEpoch, Offset, TopicPartition};

use super::Shift;
use super::client::{Client, REQUEST_TIMEOUT_MS};
use crate::checks::{Event, Invariant, RecordId};
use crate::plan::{BRIEF, Sabotage};

/// A broker remembers this many batches of a producer.
const MAX_IN_FLIGHT: u32 = 5;

/// Fills a batch with the writer's records of these numbers.
pub fn fill(client: &mut Client, mut batch: BatchBuilder, writer: u32, numbers: Range<u32>) -> Bytes {
    if client.rng.u8(..8) == 0 {
        batch = batch.compression(Compression::Snappy);
    }
    for number in numbers {
        let value = vec![number as u8; client.rng.u8(..100).into()];
        batch.push(client.unix_ms(), Some(&RecordId { writer, number }.to_key()), Some(&value));
    }
    batch.finish()
}

pub fn request(partition: &TopicPartition, batch: Bytes) -> ProduceRequest {
    let data = PartitionProduceData { index: partition.partition, records: Some(batch.into()), ..Default::default() };
    let topic =
        TopicProduceData { name: partition.topic.to_string(), partition_data: vec![data], ..Default::default() };
    ProduceRequest { acks: -1, timeout_ms: REQUEST_TIMEOUT_MS, topic_data: vec![topic], ..Default::default() }
}

/// The answer for the one partition of a request.
pub fn answer(client: &Client, mut response: ProduceResponse) -> Option<PartitionProduceResponse> {
    let answer = response.responses.pop().and_then(|mut topic| topic.partition_responses.pop());
    if answer.is_none() {
        client.violate(Invariant::ClientsGetSaneAnswers, "a Produce was answered without its partition".to_owned());
    }
    answer
}

pub fn acknowledge(client: &Client, partition: &TopicPartition, base: Offset, writer: u32, numbers: Range<u32>) {
    let cluster = &client.cluster;
    cluster.history.lock().keep_from(partition, writer, base);
    for (delta, number) in (0..).zip(numbers) {
        cluster.findings.note(cluster.history.lock().see(partition, base + delta, RecordId { writer, number }));
        cluster.findings.reach(Event::RecordAcknowledged);
    }
}

/// Sends one batch until it is acknowledged, or refused in a way that no retry mends. Gives its base offset.
pub async fn send(
    client: &mut Client,
    partition: &TopicPartition,
    request: &ProduceRequest,
    version: i16,
) -> Result<Offset, ErrorCode> {
    loop {
        let leader = client.leader(partition).await;
        let response = client.call(leader.node, request, version).await;
        match response.and_then(|response| answer(client, response)) {
            Some(answer) if answer.error_code.is_ok() => return Ok(answer.base_offset),
            Some(answer) if !answer.error_code.is_retriable() => return Err(answer.error_code),
            _ => {}
        }
        client.doubt_leader(partition).await;
    }
}

/// Feeds the topic whose records expire. No reader could tell a loss from that, so only its replicas are compared.
pub async fn produce_briefly(mut client: Client, shift: Shift) {
    let partition = TopicPartition::new(BRIEF, 0);
    while shift.goes_on(&mut client, 700).await {
        let batch = fill(&mut client, BatchBuilder::new(Offset(0), LeaderEpoch::NONE), 0, 0..2);
        if let Err(error) = send(&mut client, &partition, &request(&partition, batch), 12).await {
            client.tolerate(error, "Produce");
        }
    }
}

pub async fn produce(mut client: Client, writer: u32, partition: TopicPartition, shift: Shift) {
    let is_idempotent = client.cluster.plan.sabotage != Some(Sabotage::NoIdempotence);
    let producer = if is_idempotent { init(&mut client).await } else { Producer::NONE };
    let (version, longest_pause_ms) = (client.pick(&[3, 9, 12]), client.pick(&[100, 700, 700, 2000]));
    let mut next = 0;
    while shift.goes_on(&mut client, longest_pause_ms).await {
        // A broker lets a producer that it does not know start anywhere, so the first batch travels alone.
        let count = if next == 0 || client.rng.bool() { 1 } else { client.rng.u32(1..=MAX_IN_FLIGHT) };
        let mut unsent = VecDeque::new();
        for _ in 0..count {
            let numbers = next..next + client.rng.u32(1..=3);
            let sequence = if is_idempotent { next as i32 } else { -1 };
            let batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).producer(producer, sequence);
            next = numbers.end;
            unsent.push_back((request(&partition, fill(&mut client, batch, writer, numbers.clone())), numbers));
        }
        deliver(&mut client, writer, &partition, unsent, version).await;
    }
}

pub async fn init(client: &mut Client) -> Producer {
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    loop {
        let broker = client.any_broker();
        match client.call(broker, &request, 4).await {
            Some(given) if given.error_code.is_ok() => {
                return Producer { id: given.producer_id, epoch: given.producer_epoch };
            }
            Some(refused) => client.tolerate(refused.error_code, "InitProducerId"),
            None => {}
        }
        client.back_off().await;
    }
}

async fn deliver(
    client: &mut Client,
    writer: u32,
    partition: &TopicPartition,
    mut unsent: VecDeque<(ProduceRequest, Range<u32>)>,
    version: i16,
) {
    let mut is_retry = false;
    while !unsent.is_empty() {
        let leader = client.leader(partition).await;
        let (requests, numbers): (Vec<_>, Vec<_>) = unsent.iter().cloned().unzip();
        let responses = client.pipeline(leader.node, &requests, version).await;
        let (mut has_failed, mut delivered) = (false, 0);
        for ((count, response), numbers) in (1..).zip(responses).zip(numbers) {
            let Some(answer) = answer(client, response) else { return };
            // After a restart a broker knows only the last batch. The answer for that one settles those before it.
            let may_be_forgotten = is_retry && !client.cluster.plan.late_retries && count < requests.len();
            match answer.error_code {
                ErrorCode::NONE => acknowledge(client, partition, answer.base_offset, writer, numbers),
                ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER if has_failed => {}
                ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER if may_be_forgotten => {
                    client.cluster.findings.reach(Event::RetryForgotten);
                    let mut history = client.cluster.history.lock();
                    numbers.for_each(|number| history.imply(partition, RecordId { writer, number }));
                    continue;
                }
                error => client.tolerate(error, "Produce"),
            }
            has_failed |= answer.error_code.is_error();
            if !has_failed {
                delivered = count;
            }
        }
        unsent.drain(..delivered);
        is_retry = true;
        if !unsent.is_empty() {
            client.doubt_leader(partition).await;
        }
    }
}
