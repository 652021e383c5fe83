//! What kube-proxy does for a Service: each new connection goes to the next replica that is ready.

use std::{
    io,
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
};

use crate::Replica;

pub struct Forwarder {
    address: SocketAddr,
    stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Forwarder {
    pub fn start(address: SocketAddr, replicas: Arc<Mutex<Vec<Arc<Replica>>>>) -> Self {
        let (listener, stopped) = (TcpListener::bind(address).unwrap(), Arc::<AtomicBool>::default());
        let stop = stopped.clone();
        let accept = move || {
            let mut clients = Vec::new();
            for (turn, client) in listener.incoming().flatten().take_while(|_| !stop.load(Ordering::SeqCst)).enumerate()
            {
                let mut ready = replicas.lock().unwrap().clone();
                ready.retain(|replica| replica.is_ready());
                if let Some(server) =
                    ready.get(turn % ready.len().max(1)).and_then(|replica| TcpStream::connect(replica.address).ok())
                {
                    let (client, server) = (Arc::new(client), Arc::new(server));
                    clients.push(Arc::downgrade(&client));
                    pump(client.clone(), server.clone());
                    pump(server, client);
                }
            }
            for client in clients.iter().filter_map(Weak::upgrade) {
                let _ = client.shutdown(Shutdown::Both);
            }
        };
        Self { address, stopped, thread: Some(thread::spawn(accept)) }
    }
}

fn pump(from: Arc<TcpStream>, to: Arc<TcpStream>) {
    thread::spawn(move || {
        let _ = to.set_nodelay(true);
        let _ = io::copy(&mut &*from, &mut &*to);
        let _ = to.shutdown(Shutdown::Both);
    });
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
